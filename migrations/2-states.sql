-- Format 2: opaque checkpoints, typed states for deliveries and sends, and foreign keys.
-- What was already waiting for the owner is marked as noticed, so that the upgrade sets off no notice.

ALTER TABLE mailbox RENAME TO old;
CREATE TABLE mailbox (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    address         TEXT NOT NULL UNIQUE,
    account         TEXT,
    owner           TEXT,
    checkpoint      TEXT,
    first_listed_at INTEGER,
    listed_through  INTEGER,
    backfill_before INTEGER,
    synced_at       INTEGER,
    messages        INTEGER NOT NULL DEFAULT 0
) STRICT;
INSERT INTO mailbox (id, address, account, owner, first_listed_at, listed_through, backfill_before, synced_at, messages)
-- `first_listed_at` is now by the provider's clock. This value calls the same mail too old as format 1 did.
SELECT id, address, account, owner, min(first_listed_at, history_line + 7 * 86400000000 + 1), watermark,
       backfill_before, synced_at, messages
FROM old;
WITH field (mailbox, name, time) AS (
    SELECT id, 'first_listed_at', first_listed_at FROM mailbox
    UNION ALL SELECT id, 'history_line', history_line FROM old
    UNION ALL SELECT id, 'backfill_before', backfill_before FROM old
    UNION ALL SELECT id, 'watermark', watermark FROM old
    UNION ALL SELECT id, 'full_pass_at', full_pass_at FROM old
)
UPDATE mailbox SET checkpoint = (
    SELECT json_group_object(
        name, strftime('%Y-%m-%dT%H:%M:%S', time / 1000000, 'unixepoch') || printf('.%06dZ', time % 1000000))
    FROM field WHERE field.mailbox = mailbox.id AND time IS NOT NULL
) WHERE first_listed_at IS NOT NULL;
DROP TABLE old;

DROP INDEX message_unsettled;
ALTER TABLE message DROP COLUMN unsettled;
ALTER TABLE message ADD COLUMN stage TEXT;
UPDATE message SET origin = 'new' WHERE origin = 'owed';
UPDATE message SET stage = CASE
    WHEN sending ->> 'delivery_status' IN ('delivered', 'complained') THEN 'delivered'
    WHEN sending ->> 'delivery_status' IN ('bounced', 'failed') THEN sending ->> 'delivery_status'
    WHEN sending ->> 'review_status' IN ('review_rejected', 'review_expired_rejected') THEN 'rejected'
    WHEN sending ->> 'review_status' = 'pending_review' THEN 'in_review'
    ELSE 'under_way'
END WHERE outbound AND origin != 'imported';
CREATE INDEX message_unsettled ON message (mailbox) WHERE stage IN ('in_review', 'under_way');

ALTER TABLE gram_backlog RENAME TO old;
CREATE TABLE gram_backlog (message INTEGER PRIMARY KEY REFERENCES message ON DELETE CASCADE) STRICT;
INSERT INTO gram_backlog SELECT message FROM old WHERE message IN (SELECT key FROM message);
DROP TABLE old;

ALTER TABLE label RENAME TO old;
CREATE TABLE label (
    message INTEGER NOT NULL REFERENCES message ON DELETE CASCADE,
    name    TEXT NOT NULL,
    local   INTEGER NOT NULL,
    PRIMARY KEY (message, name)
) STRICT, WITHOUT ROWID;
INSERT INTO label SELECT message, name, local FROM old WHERE message IN (SELECT key FROM message);
DROP TABLE old;
CREATE INDEX label_name ON label (name, message);

ALTER TABLE fetch RENAME TO old;
CREATE TABLE fetch (
    message  INTEGER PRIMARY KEY REFERENCES message ON DELETE CASCADE,
    mailbox  INTEGER NOT NULL,
    urgency  INTEGER NOT NULL,
    failures INTEGER NOT NULL DEFAULT 0,
    due_at   INTEGER NOT NULL DEFAULT 0,
    problem  TEXT,
    noticed  INTEGER NOT NULL DEFAULT 0
) STRICT;
INSERT INTO fetch
SELECT old.message, mailbox, urgency, failures, old.due_at, iif(state = 'parked', ifnull(detail, ''), NULL),
       state IS 'parked'
FROM old LEFT JOIN delivery ON delivery.message = old.message AND route = ''
WHERE old.message IN (SELECT key FROM message);
DROP TABLE old;
CREATE INDEX fetch_order ON fetch (mailbox, urgency);
CREATE INDEX fetch_retry ON fetch (due_at) WHERE due_at > 0;
CREATE INDEX fetch_stuck ON fetch (message) WHERE problem IS NOT NULL;

ALTER TABLE change RENAME TO old;
CREATE TABLE change (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    message  INTEGER NOT NULL REFERENCES message ON DELETE CASCADE,
    change   TEXT NOT NULL,
    is_trash INTEGER NOT NULL,
    failures INTEGER NOT NULL DEFAULT 0,
    due_at   INTEGER NOT NULL DEFAULT 0
) STRICT;
INSERT INTO change SELECT id, message, change, change = '"trash"', failures, due_at FROM old
WHERE message IN (SELECT key FROM message);
DROP TABLE old;
CREATE INDEX change_message ON change (message);

ALTER TABLE delivery RENAME TO old;
CREATE TABLE delivery (
    message     INTEGER NOT NULL REFERENCES message ON DELETE CASCADE,
    route       TEXT NOT NULL,
    mail_at     INTEGER NOT NULL,
    rank        INTEGER,
    turn        INTEGER,
    state       TEXT NOT NULL,
    reason      TEXT,
    detail      TEXT,
    has_replied INTEGER NOT NULL DEFAULT 0,
    due_at      INTEGER,
    attempts    INTEGER NOT NULL DEFAULT 0,
    round       INTEGER NOT NULL DEFAULT 0,
    approved    INTEGER NOT NULL DEFAULT 0,
    noticed     INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (message, route)
) STRICT, WITHOUT ROWID;
INSERT INTO delivery (message, route, mail_at, rank, turn, state, reason, detail, due_at, attempts, round, approved, noticed)
SELECT message, route, mail_at, rank, iif(attempts > 0, message, NULL),
       CASE WHEN state = 'waiting' AND running THEN 'running'
            WHEN state IN ('waiting', 'held', 'parked') THEN state
            ELSE 'ended' END,
       CASE WHEN state = 'waiting' THEN iif(reason IN ('endpoint_down', 'attempt_failed'), reason, NULL)
            WHEN reason IS NOT NULL THEN reason
            WHEN state = 'declined' THEN 'rerouted'
            ELSE state END,
       iif(reason IS NULL, NULL, detail), due_at, attempts, round, approved, state IN ('held', 'parked')
FROM old WHERE route != '' AND message IN (SELECT key FROM message);
DROP TABLE old;
CREATE INDEX delivery_queue ON delivery (state, route, mail_at) WHERE state = 'waiting' OR state = 'running';
CREATE INDEX delivery_stopped ON delivery (message) WHERE state IN ('held', 'parked');
CREATE INDEX delivery_lifts ON delivery (due_at) WHERE state = 'held' AND due_at IS NOT NULL;

ALTER TABLE outbox RENAME TO old;
CREATE TABLE outbox (
    number        INTEGER PRIMARY KEY AUTOINCREMENT,
    id            TEXT NOT NULL UNIQUE,
    mailbox       INTEGER NOT NULL,
    key           TEXT NOT NULL,
    caller_key    TEXT,
    spent_keys    INTEGER NOT NULL DEFAULT 0,
    digest        INTEGER NOT NULL,
    author        TEXT NOT NULL,
    approved      INTEGER NOT NULL DEFAULT 0,
    parent        INTEGER REFERENCES message ON DELETE SET NULL,
    counted_for   TEXT,
    created_at    INTEGER NOT NULL,
    state         TEXT NOT NULL,
    reason        TEXT,
    code          TEXT,
    detail        TEXT,
    failures      INTEGER NOT NULL DEFAULT 0,
    due_at        INTEGER NOT NULL DEFAULT 0,
    held_until    INTEGER,
    doubt         TEXT,
    unclear_since INTEGER,
    provider_id   TEXT,
    receipt       TEXT,
    noticed       INTEGER NOT NULL DEFAULT 0,
    mail          TEXT NOT NULL,
    UNIQUE (mailbox, key)
) STRICT;
INSERT INTO outbox
SELECT number, id, mailbox, key, caller_key,
       -- A key that got a receipt is spent, even if the receipt says that the send failed.
       spent_keys + (state = 'failed' AND receipt IS NOT NULL),
       digest, iif(key GLOB 'restante-digest-*', 'notice', author), approved,
       (SELECT message.key FROM message WHERE message.key = parent), counted_for, created_at, state,
       CASE WHEN state = 'review' THEN 'review'
            WHEN state != 'rejected' THEN NULL
            WHEN code IN ('expired', 'answered_elsewhere') THEN code
            WHEN detail = 'it was cancelled' THEN 'cancelled'
            WHEN code = 'rejected' THEN 'by_owner'
            ELSE 'replaced' END,
       iif(state = 'queued' AND code = 'expired', NULL, code), detail, failures, due_at, held_until,
       CASE WHEN unclear_since IS NULL THEN NULL WHEN code = 'in_doubt' THEN 'repeat_refused' ELSE 'earlier_attempt' END,
       unclear_since, provider_id, receipt, state NOT IN ('queued', 'sent', 'rejected'), mail
FROM old;
DROP TABLE old;
CREATE INDEX outbox_open ON outbox (state, number, mailbox) WHERE state NOT IN ('sent', 'rejected');
CREATE INDEX outbox_parent ON outbox (parent) WHERE parent IS NOT NULL;
CREATE INDEX outbox_caller_key ON outbox (caller_key) WHERE caller_key IS NOT NULL;
CREATE INDEX outbox_provider_id ON outbox (provider_id) WHERE provider_id IS NOT NULL;
CREATE INDEX outbox_counted ON outbox (mailbox, created_at, counted_for) WHERE counted_for IS NOT NULL;

ALTER TABLE outbox_payload RENAME TO old;
CREATE TABLE outbox_payload (
    send    INTEGER PRIMARY KEY REFERENCES outbox ON DELETE CASCADE,
    files   TEXT NOT NULL,
    request BLOB
) STRICT;
INSERT INTO outbox_payload SELECT send, files, request FROM old
WHERE send IN (SELECT number FROM outbox WHERE state NOT IN ('sent', 'rejected'));
DROP TABLE old;

CREATE TABLE also_answers (
    message INTEGER NOT NULL REFERENCES message ON DELETE CASCADE,
    send    INTEGER NOT NULL REFERENCES outbox ON DELETE CASCADE,
    PRIMARY KEY (message, send)
) STRICT, WITHOUT ROWID;
CREATE INDEX also_answers_send ON also_answers (send);

ALTER TABLE event RENAME TO old;
CREATE TABLE event (
    message INTEGER NOT NULL REFERENCES message ON DELETE CASCADE,
    number  INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    route   TEXT,
    what    TEXT NOT NULL,
    PRIMARY KEY (message, number)
) STRICT, WITHOUT ROWID;
INSERT INTO event SELECT message, number, at, nullif(route, ''), what FROM old WHERE message IN (SELECT key FROM message);
DROP TABLE old;

ALTER TABLE thread_mark RENAME TO old;
CREATE TABLE thread_mark (
    number  INTEGER PRIMARY KEY AUTOINCREMENT,
    message INTEGER NOT NULL REFERENCES message ON DELETE CASCADE,
    hold    TEXT,
    at      INTEGER NOT NULL
) STRICT;
INSERT INTO thread_mark SELECT number, message, nullif(mark, 'resumed'), at FROM old
WHERE message IN (SELECT key FROM message);
DROP TABLE old;
CREATE INDEX thread_mark_message ON thread_mark (message);

-- `body` is most of the file, and a copy might not fit on the disk. A foreign key changes nothing in its pages, so
-- its definition is edited in place, as SQLite's manual describes for such changes.
DELETE FROM body WHERE message NOT IN (SELECT key FROM message);
PRAGMA writable_schema = ON;
UPDATE sqlite_schema SET sql = replace(sql, 'PRIMARY KEY', 'PRIMARY KEY REFERENCES message ON DELETE CASCADE')
WHERE name = 'body';
PRAGMA writable_schema = RESET;
