#include "common/query/groups.h"

#include "common/value/key.h"

#include <math.h>

/* What absorbing one round works with. */
typedef struct {
    lp_groups *groups;
    const lp_query *query;
    lp_selection rows;                    /* of the piece in hand, */
    uint32_t group_of[LP_MAX_ENTRY_ROWS]; /* and each one's group; only the first's if the piece has one */
} absorber;

lp_goal lp_groups_aim(const lp_groups *groups) {
    return (lp_goal){.resume = groups->horizon, .rows = INFINITY, .answer_bytes = INFINITY, .selectivity = 1};
}

static size_t label_count(const lp_query *query) {
    return query->row_type.field_count - query->metrics.count;
}

static void add_group(lp_groups *groups, const lp_query *query, const lp_value *labels) {
    for (size_t i = 0; i < label_count(query); i++)
        LP_PUSH(&groups->labels, lp_value_copy(labels[i], &groups->arena));
    for (size_t i = 0; i < query->metrics.count; i++)
        LP_PUSH(&groups->tallies, (lp_tally){0});
    groups->count++;
}

/* A group's key orders as its labels do. */
static lp_view key_of(lp_groups *groups, const lp_query *query, const lp_value *labels) {
    const lp_field *field = query->row_type.fields;
    groups->key.len = 0;
    if (query->period.unit)
        lp_put_key_part(&groups->key, &field++->type, *labels++, false);
    LP_EACH (output, &query->outputs) {
        if (query->inputs.items[*output]->field->whole_numbers)
            lp_put_key_part(&groups->key, &field->type, lp_whole_number(*labels), false);
        lp_put_key_part(&groups->key, &field++->type, *labels++, false);
    }
    return lp_buf_view(&groups->key);
}

static bool find_group(lp_groups *groups, const lp_query *query, const lp_value *labels, uint32_t *number,
                       lp_error *err) {
    *number = label_count(query) ? lp_intern_add(&groups->keys, key_of(groups, query, labels)) : 0;
    if (*number < groups->count)
        return true;
    size_t most = LP_MIN(LP_MAX_GROUPS, LP_MAX_GROUP_METRICS / query->metrics.count);
    if (groups->count == most)
        return lp_fail(
            err, LP_E_LIMIT,
            "the aggregate has over %zu groups; group by less, ask for fewer metrics, or narrow the window",
            most);
    add_group(groups, query, labels);
    return true;
}

static bool find_groups(absorber *a, const lp_piece *piece, lp_error *err) {
    const lp_query *query = a->query;
    for (uint32_t i = 0; i < (piece->one_group ? 1 : a->rows.count); i++) {
        uint32_t at = lp_selected(&a->rows, i);
        lp_value labels[LP_MAX_GROUP_COLUMNS + 1], *label = labels;
        if (query->period.unit)
            *label++ = lp_period_of(&query->period, lp_piece_time(query, piece, at));
        for (size_t output = 0; output < query->outputs.count; output++)
            *label++ = lp_piece_value(piece, query->outputs.items[output], at);
        lp_value *note = lp_memo_note(&a->groups->numbers, labels);
        if (note->tag != LP_V_NULL)
            a->group_of[i] = (uint32_t)note->i;
        else if (find_group(a->groups, query, labels, &a->group_of[i], err))
            *note = lp_int(a->group_of[i]);
        else
            return false;
    }
    return true;
}

static bool is_new_value(absorber *a, const lp_tally *tally, const lp_type *type, lp_value value) {
    lp_groups *groups = a->groups;
    lp_value place = lp_int(tally - groups->tallies.items);
    lp_value *note = lp_memo_note(&groups->counted, (lp_value[]){place, value});
    if (note->tag != LP_V_NULL)
        return false;
    *note = lp_bool(true);
    size_t known = groups->distinct.keys.count;
    groups->key.len = 0;
    lp_put_varint(&groups->key, place.u);
    lp_put_key_part(&groups->key, type, value, true);
    return lp_intern_add(&groups->distinct, lp_buf_view(&groups->key)) == known;
}

/* Adds the rows in hand to one metric of their groups. */
static void measure(absorber *a, const lp_piece *piece, size_t number) {
    lp_metric metric = a->query->metrics.items[number];
    lp_tally *tallies = a->groups->tallies.items + number;
    size_t stride = a->query->metrics.count, step = !piece->one_group, count = a->rows.count;
    if (piece->figures[number]) {
        lp_tally_merge(&tallies[*a->group_of * stride], piece->figures[number]);
        return;
    }
    if (metric.measure == LP_COUNT_ROWS) {
        for (size_t i = 0; i < (step ? count : 1); i++)
            tallies[a->group_of[i] * stride].count += step ? 1 : count;
        return;
    }
    const lp_field *field = a->query->inputs.items[metric.input]->field;
    lp_input input = piece->inputs[metric.input];
    for (uint32_t i = 0; i < count; i++) {
        lp_tally *tally = &tallies[a->group_of[i * step] * stride];
        lp_value value = input.values[lp_selected(&a->rows, i) * input.step];
        if (metric.measure == LP_COUNT_VALUES)
            tally->count += value.tag != LP_V_NULL;
        else if (metric.measure == LP_COUNT_DISTINCT)
            tally->count += value.tag != LP_V_NULL && is_new_value(a, tally, &field->type, value);
        else
            lp_tally_add(tally, field->whole_numbers ? lp_whole_number(value) : value);
    }
}

static bool absorb_piece(absorber *a, const lp_piece *piece, lp_error *err) {
    lp_piece_select(a->query, piece, &a->rows);
    if (piece->expected < piece->count)
        LP_SELECT_WHERE(&a->rows, at, lp_piece_reaches(a->query, piece, at));
    if (!a->rows.count)
        return true;
    if (!find_groups(a, piece, err))
        return false;
    for (size_t i = 0; i < a->query->metrics.count; i++)
        measure(a, piece, i);
    return a->groups->distinct.keys.count <= LP_MAX_DISTINCT_VALUES ||
           lp_fail(err, LP_E_LIMIT, "count_distinct met over %d values; narrow the window",
                   LP_MAX_DISTINCT_VALUES);
}

static bool counts_distinct(const lp_query *query) {
    LP_EACH (metric, &query->metrics)
        if (metric->measure == LP_COUNT_DISTINCT)
            return true;
    return false;
}

static bool absorb_pieces(lp_groups *groups, const lp_query *query, lp_round *round, lp_error *err) {
    LP_EACH (piece, &round->pieces)
        groups->placings += piece->one_group ? 1 : piece->count;
    groups->rows += round->rows;
    lp_memo_renew(&groups->numbers, (uint32_t)label_count(query),
                  query->outputs.count ? groups->placings : 0);
    if (counts_distinct(query))
        lp_memo_renew(&groups->counted, 2, groups->rows);
    absorber a; /* Its arrays are large, and filled before they are read. */
    a.groups = groups;
    a.query = query;
    LP_EACH (piece, &round->pieces) {
        lp_piece_complete(query, piece, &round->arena);
        if (!absorb_piece(&a, piece, err))
            return false;
    }
    return true;
}

static void copy_out_of_round(lp_groups *groups, const lp_query *query, const lp_round *round) {
    lp_arena own = {0};
    LP_EACH (tally, &groups->tallies) {
        tally->min = lp_value_copy(tally->min, &own);
        tally->max = lp_value_copy(tally->max, &own);
    }
    lp_position *horizon = LP_ARENA_NEW(&own, lp_position, 1);
    *horizon = lp_position_keep(&round->horizon, lp_query_key(query), &own);
    groups->horizon = horizon;
    lp_arena_free(&groups->carried);
    groups->carried = own;
}

static lp_value mean(const lp_figures *figures, const lp_type *type) {
    if (!figures->count)
        return (lp_value){0};
    double sum =
        figures->sum.tag == LP_V_FLOAT
            ? figures->sum.f
            : lp_wide_to_double(lp_wide_of(figures->sum), type->kind == LP_DECIMAL ? type->scale : 0);
    return lp_float(sum / (double)figures->count);
}

static lp_value result(const lp_query *query, const lp_metric *metric, const lp_tally *tally,
                       lp_arena *arena) {
    lp_figures figures = lp_tally_figures(tally, arena);
    switch (metric->measure) {
    case LP_SUM:
        return figures.sum;
    case LP_LEAST:
        return figures.min;
    case LP_GREATEST:
        return figures.max;
    case LP_MEAN:
        return mean(&figures, &query->inputs.items[metric->input]->field->type);
    default:
        return lp_uint(figures.count);
    }
}

typedef struct {
    lp_value rank; /* the first metric for `top`, else null */
    lp_view key;
    size_t number;
} ranked_group;

static int compare_ranked(const void *first, const void *second) {
    const ranked_group *a = first, *b = second;
    int order = lp_value_compare(b->rank, a->rank);
    return order ? order : lp_view_compare(a->key, b->key);
}

/* Sorts only what can still make the top: whenever the list has twice that many, the worse half goes. */
static const ranked_group *rank_groups(lp_groups *groups, const lp_query *query, size_t wanted,
                                       lp_arena *arena) {
    size_t room = LP_MIN(2 * wanted, groups->count), count = 0;
    ranked_group *list = lp_arena_alloc(arena, room * sizeof *list);
    const ranked_group *bar = NULL;
    for (size_t number = 0; number < groups->count; number++) {
        ranked_group next = {.key = label_count(query) ? groups->keys.keys.items[number] : (lp_view){0},
                             .number = number};
        if (query->top)
            next.rank = result(query, query->metrics.items,
                               &groups->tallies.items[number * query->metrics.count], arena);
        if (count == room) {
            lp_sort(list, count, sizeof *list, compare_ranked);
            bar = &list[(count = wanted) - 1];
        }
        if (!bar || compare_ranked(&next, bar) < 0)
            list[count++] = next;
    }
    lp_sort(list, count, sizeof *list, compare_ranked);
    return list;
}

static void finish(lp_groups *groups, const lp_query *query, lp_arena *arena) {
    size_t labels = label_count(query), metrics = query->metrics.count;
    bool no_rows = groups->count == 0;
    if (no_rows && labels == 0)
        add_group(groups, query, NULL);
    size_t wanted = query->top ? LP_MIN(query->top, groups->count) : groups->count;
    const ranked_group *list = rank_groups(groups, query, wanted, arena);
    lp_value *cell = groups->cells = lp_arena_alloc(arena, wanted * (labels + metrics) * sizeof *cell);
    for (const ranked_group *group = list; group < list + wanted; group++) {
        for (size_t i = 0; i < labels; i++)
            *cell++ = groups->labels.items[group->number * labels + i];
        for (size_t i = 0; i < metrics; i++) {
            const lp_metric *metric = &query->metrics.items[i];
            *cell++ = no_rows && metric->measure != LP_COUNT_ROWS
                          ? (lp_value){0}
                          : result(query, metric, &groups->tallies.items[group->number * metrics + i], arena);
        }
    }
    groups->count = wanted;
    groups->is_done = true;
}

bool lp_groups_absorb(lp_groups *groups, const lp_query *query, lp_round *round, lp_error *err) {
    if ((groups->work += round->work) > LP_MAX_AGGREGATE_WORK)
        return lp_fail(err, LP_E_LIMIT,
                       "the aggregate would look at over %d rows; narrow the window, or store "
                       "its figures with 'lakepoint index --sum'",
                       LP_MAX_AGGREGATE_WORK);
    if (!absorb_pieces(groups, query, round, err))
        return false;
    if (round->is_last)
        finish(groups, query, &round->arena);
    else
        copy_out_of_round(groups, query, round);
    return true;
}

uint64_t lp_groups_size(const lp_groups *groups) {
    return lp_intern_size(&groups->keys) + lp_intern_size(&groups->distinct) + groups->arena.size +
           groups->carried.size + groups->labels.capacity * sizeof(lp_value) +
           groups->tallies.capacity * sizeof(lp_tally) + lp_memo_size(&groups->numbers) +
           lp_memo_size(&groups->counted);
}

void lp_groups_free(lp_groups *groups) {
    lp_intern_free(&groups->keys);
    lp_intern_free(&groups->distinct);
    LP_VEC_FREE(&groups->labels);
    LP_VEC_FREE(&groups->tallies);
    lp_arena_free(&groups->arena);
    lp_arena_free(&groups->carried);
    free(groups->numbers.slots);
    free(groups->counted.slots);
    lp_buf_free(&groups->key);
}
