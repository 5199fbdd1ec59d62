/* Backing up and checking a database, from outside the daemon that may have it open. */
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "store/internal.h"

static Db *open_existing(const char *path, StoreError *error)
{
    char absolute[PATH_MAX];
    if (!realpath(path, absolute) || access(absolute, R_OK) != 0) {
        store_fail_system(error, "open", path);
        return NULL;
    }
    Db *db = db_open(absolute, SQLITE_OPEN_READONLY, error);
    if (db && schema_version(db) == 0)
        db_fail(db, STORE_FAILED, "the file is empty");
    return db;
}

static StoreStatus close_existing(Db *db, const char *path, StoreError *error)
{
    StoreError cause;
    StoreStatus status = db_finish(db, &cause);
    db_close(db);
    return status == STORE_OK ? status : store_fail(error, status, "%s: %s", path, cause.detail);
}

static StoreStatus copy_into(const char *path, const char *copy, StoreError *error)
{
    Db *db = open_existing(path, error);
    if (!db)
        return error->status;
    db_run(db, "VACUUM INTO ?", VALUES(SQL_TEXT(copy)));
    return close_existing(db, path, error);
}

static bool sync_folder_of(char *path)
{
    int folder = open(dirname(path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    bool synced = fsync(folder) == 0;
    close(folder);
    return synced;
}

StoreStatus store_backup(const char *path, const char *destination, StoreError *error)
{
    if (access(destination, F_OK) == 0)
        return store_fail(error, STORE_CONFLICT, "%s exists already", destination);
    /* The copy gets its name once it is whole. "./" keeps SQLite from taking a name for a URI. */
    char partial[PATH_MAX];
    snprintf(partial, sizeof partial, "%s%s.XXXXXX", *destination == '/' ? "" : "./", destination);
    int file = mkostemp(partial, O_CLOEXEC);
    if (file < 0)
        return store_fail_system(error, "create", destination);

    StoreStatus status = copy_into(path, partial, error);
    if (status == STORE_OK && (fsync(file) != 0 || rename(partial, destination) != 0))
        status = store_fail_system(error, "write", destination);
    close(file);
    if (status != STORE_OK)
        unlink(partial);
    else if (!sync_folder_of(partial))
        status = store_fail_system(error, "sync the folder of", destination);
    return status;
}

typedef struct Checker {
    Db *db;
    void (*report)(void *context, const char *problem);
    void *context;
    int problems;
} Checker;

__attribute__((format(printf, 2, 3))) static void found(Checker *checker, const char *format, ...)
{
    char problem[STORE_DETAIL_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    checker->report(checker->context, problem);
    checker->problems++;
}

/* Each row that one of these returns describes a problem. */
static const char *const structure_checks[] = {
    "SELECT integrity_check FROM pragma_integrity_check WHERE integrity_check != 'ok'",
    "SELECT 'a row of ' || \"table\" || ' refers to a missing row of ' || parent"
    "  FROM pragma_foreign_key_check",
    "SELECT 'artifact ' || id || ' has no contents' FROM artifacts"
    "  WHERE key NOT IN (SELECT artifact FROM artifact_contents)",
    "SELECT 'the journal of session ' || id || ' lacks entries' FROM sessions"
    "  WHERE entry_count != (SELECT count(*) FROM journal WHERE session = key)",
    "SELECT 'variable ' || name || ' of instance ' || id || ' has lost its value'"
    "  FROM variables JOIN instances ON key = instance"
    "  WHERE blob NOT IN (SELECT key FROM blobs WHERE digest IS NOT NULL)",
};

/* Each row is the name of something, its checksum and its bytes. */
static const char *const checksum_checks[] = {
    "SELECT 'the source of artifact ' || id, source_checksum, source"
    "  FROM artifacts JOIN artifact_contents ON artifact = key",
    "SELECT 'the plan (which can be rebuilt) of artifact ' || id, plan_checksum, plan"
    "  FROM artifacts JOIN artifact_contents ON artifact = key",
    "SELECT 'the metadata (which can be rebuilt) of artifact ' || id, metadata_checksum, metadata"
    "  FROM artifacts JOIN artifact_contents ON artifact = key",
    "SELECT 'revision ' || journal.revision || ' of session ' || id, checksum, change"
    "  FROM sessions JOIN journal ON session = key",
};

static void check_rows(Checker *checker)
{
    Db *db = checker->db;
    for (size_t i = 0; i < sizeof structure_checks / sizeof *structure_checks; i++) {
        sqlite3_stmt *rows = db_query(db, structure_checks[i], NULL);
        while (db_next(db, rows))
            found(checker, "%s", sqlite3_column_text(rows, 0));
    }
    for (size_t i = 0; i < sizeof checksum_checks / sizeof *checksum_checks; i++) {
        sqlite3_stmt *rows = db_query(db, checksum_checks[i], NULL);
        while (db_next(db, rows)) {
            if (!db_checked_column(db, rows, 2).data)
                found(checker, "%s is damaged", sqlite3_column_text(rows, 0));
        }
    }
}

static void check_blobs(Checker *checker)
{
    Db *db = checker->db;
    sqlite3_stmt *rows = db_query(
        db, "SELECT key, size, digest, lower(hex(digest)) FROM blobs WHERE digest NOT NULL", NULL);
    while (db_next(db, rows)) {
        StoreBytes digest = db_column(db, rows, 2);
        size_t size = (size_t)sqlite3_column_int64(rows, 1);
        if (digest.size != STORE_DIGEST_SIZE ||
            !blob_verify(db, sqlite3_column_int64(rows, 0), digest.data, NULL, size))
            found(checker, "blob %s is damaged", sqlite3_column_text(rows, 3));
    }
}

StoreStatus store_check(const char *path, void (*report)(void *context, const char *problem),
                        void *context, StoreError *error)
{
    Checker checker = {open_existing(path, error), report, context};
    if (!checker.db)
        return error->status;
    db_run(checker.db, "BEGIN", NULL);
    check_rows(&checker);
    check_blobs(&checker);
    if (checker.problems > 0) {
        db_fail(checker.db, STORE_DAMAGED, "%d problem%s found", checker.problems,
                checker.problems == 1 ? "" : "s");
    }
    return close_existing(checker.db, path, error);
}
