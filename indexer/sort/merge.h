/* The sorter's reader, which merges sorted piles and spilled runs. */
#pragma once

#include "indexer/sort/pile.h"
#include "indexer/sort/spill.h"

typedef struct {
    lp_spilled place;
    uint64_t last_prefix;
} lp_run_block;

/* Sorted records in a spill file. */
typedef LP_VEC(lp_run_block) lp_sorted_run;

/* Of the records whose prefixes are from `first` to `last`. Give it its sources before the first record is
 * read; it borrows them. */
lp_sorter_reader *lp_sorter_reader_new(const lp_spill *spill, uint64_t first, uint64_t last);
void lp_sorter_reader_add_pile(lp_sorter_reader *reader, const lp_pile *from);
void lp_sorter_reader_add_run(lp_sorter_reader *reader, const lp_sorted_run *from);
