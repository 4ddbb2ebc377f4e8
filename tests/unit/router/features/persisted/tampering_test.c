/* Changes each number of each program among the fuzzer's seeds. The sanitizers judge those that pass. */
#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/arena.h"
#include "base/buffer.h"
#include "base/file.h"
#include "planner/program_check.h"
#include "tests/unit/router/features/persisted/tampering.h"

struct tally {
    size_t run, refused;
};

static void sweep(struct str seed, struct tally *tally)
{
    struct arena arena = { 0 };
    (void)str_cut(&seed, '|');
    struct compiled compiled = test_compile(&arena, str_cut(&seed, '~'), NULL);
    assert_non_null(compiled.program);
    struct program *program = tampering_copy(compiled.program);
    assert_true(tampering_run(program, &compiled, seed, false));
    for (uint32_t i = 0; i < tampering_number_count(program); i++) {
        uint32_t right = tampering_get(program, i);
        const uint32_t wrong[] = { 0, right + 1, right - 1, PROGRAM_NONE };
        for (size_t j = 0; j < COUNT_OF(wrong); j++) {
            if (wrong[j] == right)
                continue;
            tampering_set(program, i, wrong[j]);
            bool has_run = tampering_run(program, &compiled, seed, i % 2);
            *(has_run ? &tally->run : &tally->refused) += 1;
            if (has_run && wrong[j] == right + 1)
                tampering_list(program, &compiled);
        }
        tampering_set(program, i, right);
    }
    program_release(program);
    compiled_free(&compiled);
    arena_free(&arena);
}

static void a_changed_program_is_refused_or_runs_safely(void **state)
{
    (void)state;
    glob_t seeds;
    struct tally tally = { 0 };
    assert_int_equal(glob("tests/fuzz/seeds/loaded_program/*", 0, NULL, &seeds), 0);
    for (size_t i = 0; i < seeds.gl_pathc; i++) {
        struct buffer seed = { 0 };
        struct diag diag;
        assert_true(file_read(seeds.gl_pathv[i], 1 << 20, &seed, &diag));
        sweep(buffer_str(&seed), &tally);
        buffer_free(&seed);
    }
    globfree(&seeds);
    assert_true(tally.run > 1000 && tally.refused > 1000);
}

static void rows_that_could_nest_without_end_are_refused(void **state)
{
    (void)state;
    struct arena arena = { 0 };
    struct compiled compiled = test_compile(&arena, STR("{ shops { offers { id } } }"), NULL);
    struct program *program = tampering_copy(compiled.program);
    const struct program_target *root = &program->targets.items[program->fetches.items[0].root_target];
    ((struct program_scan *)program->scans.items)[program->shapes.items[root->shape].scans.first].shape =
        root->shape;
    struct diag diag;
    assert_false(program_check(program, &diag));
    assert_non_null(strstr(diag.message, "bad shape"));
    program_release(program);
    compiled_free(&compiled);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_changed_program_is_refused_or_runs_safely),
        cmocka_unit_test(rows_that_could_nest_without_end_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
