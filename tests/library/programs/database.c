// Transactions on a database on disk, with a cache so small that pages spill before each commit.
#include <stdio.h>
#include <stdlib.h>

#include "sqlite3.h"

static sqlite3 *database;

static int print(void *unused, int count, char **values, char **names) {
  for (int i = 0; i < count; i++) printf("%s%c", values[i], i + 1 < count ? ' ' : '\n');
  return fflush(stdout);
}

static void execute(const char *statements) {
  if (sqlite3_exec(database, statements, print, NULL, NULL) == SQLITE_OK) return;
  printf("%s\n", sqlite3_errmsg(database));
  exit(1);
}

int main(void) {
  if (sqlite3_open("/data/test.db", &database) != SQLITE_OK) return 1;
  execute("PRAGMA cache_size = 8; PRAGMA synchronous = OFF; PRAGMA temp_store = FILE;"
          "PRAGMA temp_store_directory = '/data'; PRAGMA temp.cache_size = 4;"
          "CREATE TABLE t(id INTEGER PRIMARY KEY, k INT, s TEXT); CREATE INDEX by_k ON t(k);"
          "CREATE TEMP TABLE seen(s TEXT);");
  for (int round = 0; round < 6; round++) {
    execute("BEGIN;"
            "WITH RECURSIVE c(x) AS (SELECT 1 UNION ALL SELECT x + 1 FROM c WHERE x < 1500)"
            "  INSERT INTO t(k, s) SELECT x * 7919 % 1009, printf('%040d', x * x) FROM c;"
            "UPDATE t SET k = k + 1 WHERE id % 7 = 0;"
            "INSERT INTO seen SELECT s FROM t WHERE k % 3 = 0;"
            "COMMIT;"
            "BEGIN; DELETE FROM t WHERE k % 2 = 0; ROLLBACK;"
            "SELECT count(*), sum(k), (SELECT sum(s + 0) FROM seen) FROM t;");
  }
  execute("PRAGMA integrity_check;");
  return sqlite3_close(database);
}
