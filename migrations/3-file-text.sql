-- Format 3: the text of attachments, and the rebuilding of derived text when its rules change.

CREATE TABLE file_text (
    message INTEGER PRIMARY KEY REFERENCES message ON DELETE CASCADE,
    texts   BLOB NOT NULL
) STRICT;
CREATE TABLE file_backlog (
    message INTEGER PRIMARY KEY REFERENCES message ON DELETE CASCADE,
    due_at  INTEGER NOT NULL
) STRICT;

CREATE TABLE text_rules (
    version        INTEGER NOT NULL,
    rebuild_before INTEGER
) STRICT;
INSERT INTO text_rules VALUES (1, NULL);

ALTER TABLE message ADD COLUMN unreadable TEXT;
