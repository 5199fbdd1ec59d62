/* `graphkiln backup` and `graphkiln check`. Both work while a daemon has the database open. */
#include <stdlib.h>

#include "server/command.h"
#include "server/settings.h"
#include "store/store.h"

static const Flag database_flags[] = {
    {"db", FLAG_TEXT, 0, "FILE", "The database."},
    {0},
};

static int backup(const Command *command, int argc, char **argv)
{
    const char *database = DEFAULT_DATABASE;
    const FlagGroup groups[] = {{"Flags", database_flags, &database}, {0}};
    const char *destination = command_parse(command, groups, argc, argv)[0];

    StoreError error;
    if (store_backup(database, destination, &error) != STORE_OK)
        return command_fail(command, error.detail);
    printf("Copied %s to %s\n", database, destination);
    return EXIT_SUCCESS;
}

static void print_problem(void *stream, const char *problem)
{
    fprintf(stream, "%s\n", problem);
}

static int check(const Command *command, int argc, char **argv)
{
    const char *database = DEFAULT_DATABASE;
    const FlagGroup groups[] = {{"Flags", database_flags, &database}, {0}};
    command_parse(command, groups, argc, argv);

    StoreError error;
    if (store_check(database, print_problem, stdout, &error) != STORE_OK)
        return command_fail(command, error.detail);
    printf("%s is intact\n", database);
    return EXIT_SUCCESS;
}

const Command backup_command = {
    .name = "backup",
    .summary = "Copy a database to a new file, even while a daemon uses it.",
    .operands = "DESTINATION",
    .operand_count = 1,
    .examples = "  graphkiln backup --db /var/lib/graphkiln/graphkiln.db monday.db\n",
    .run = backup,
};

const Command check_command = {
    .name = "check",
    .summary = "Verify a database's structure, and every checksum and digest in it.",
    .operands = "",
    .examples = "  graphkiln check --db monday.db\n",
    .run = check,
};
