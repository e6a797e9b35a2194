#include "indexer/columns/choice.h"

const lp_type *lp_chosen_type(const lp_choice *chosen, const lp_chosen *of) {
    return &lp_type_at(chosen->schema, &of->path)->type;
}

const char *lp_chosen_name(const lp_choice *chosen, const lp_chosen *of) {
    return lp_path_name(chosen->schema, &of->path, chosen->arena);
}

lp_column_names lp_chosen_names(const lp_choice *chosen, const lp_chosen *first, size_t count) {
    const char **names = LP_ARENA_NEW(chosen->arena, const char *, count);
    for (size_t i = 0; i < count; i++)
        names[i] = lp_chosen_name(chosen, &first[i]);
    return (lp_column_names){(uint32_t)count, names};
}

lp_chosen *lp_chosen_find(const lp_chosen_list *list, const lp_chosen *wanted) {
    LP_EACH (each, list)
        if (lp_path_equal(&each->path, &wanted->path))
            return each;
    return NULL;
}
