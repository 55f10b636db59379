"""The catalog's tables. Each format is the statements that make it from the one before."""

_FIRST = """
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE commits (version INTEGER PRIMARY KEY, time TEXT NOT NULL, operation TEXT NOT NULL);
CREATE TABLE tables (
    id INTEGER NOT NULL, created INTEGER NOT NULL, retired INTEGER, name TEXT NOT NULL,
    folder TEXT NOT NULL, columns BLOB NOT NULL, time TEXT, key TEXT, period TEXT,
    PRIMARY KEY (id, created)
);
CREATE TABLE keys (
    table_id INTEGER NOT NULL, code INTEGER NOT NULL, value TEXT, PRIMARY KEY (table_id, code)
) WITHOUT ROWID;
CREATE TABLE segments (
    id INTEGER PRIMARY KEY AUTOINCREMENT, table_id INTEGER NOT NULL, created INTEGER NOT NULL,
    retired INTEGER, partition INTEGER NOT NULL, rows INTEGER NOT NULL,
    first_time INTEGER NOT NULL, last_time INTEGER NOT NULL, files TEXT NOT NULL,
    codes BLOB NOT NULL, bounds BLOB NOT NULL, inline BLOB
)
"""
_WITH_HISTORY = """
CREATE TABLE lives (
    table_id INTEGER NOT NULL, partition INTEGER NOT NULL, segment INTEGER NOT NULL,
    created INTEGER NOT NULL, retired INTEGER, rows INTEGER NOT NULL, compressed INTEGER NOT NULL,
    PRIMARY KEY (table_id, partition, segment, created)
) WITHOUT ROWID;
INSERT INTO lives SELECT table_id, partition, id, created, retired, rows, 0 FROM segments;
DROP INDEX IF EXISTS live_segments;
DROP INDEX IF EXISTS retired_segments;
ALTER TABLE segments DROP COLUMN created;
ALTER TABLE segments DROP COLUMN retired;
CREATE INDEX retired_lives ON lives (retired) WHERE retired IS NOT NULL;
ALTER TABLE commits ADD COLUMN tables TEXT NOT NULL DEFAULT '[]';
ALTER TABLE commits ADD COLUMN destroys INTEGER NOT NULL DEFAULT 0;
ALTER TABLE commits ADD COLUMN kept INTEGER NOT NULL DEFAULT 0;
UPDATE commits SET kept = 1 WHERE version = (SELECT max(version) FROM commits);
CREATE INDEX kept_commits ON commits (version) WHERE kept;
CREATE INDEX destroying_commits ON commits (version) WHERE destroys;
CREATE TABLE views (
    name TEXT NOT NULL, created INTEGER NOT NULL, retired INTEGER, query TEXT NOT NULL
);
CREATE TABLE marks (
    table_id INTEGER NOT NULL, kind TEXT NOT NULL, value TEXT NOT NULL, created INTEGER NOT NULL,
    retired INTEGER, path TEXT NOT NULL, PRIMARY KEY (table_id, kind, value, path, created)
) WITHOUT ROWID;
CREATE TABLE garbage (
    id INTEGER PRIMARY KEY AUTOINCREMENT, table_id INTEGER NOT NULL, partition INTEGER NOT NULL,
    segment INTEGER NOT NULL, files TEXT NOT NULL
)
"""
FORMATS = [text.split(";") for text in (_FIRST, _WITH_HISTORY)]
