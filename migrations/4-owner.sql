-- Format 4: unanswered mail, notices that take decisions, and the figures for the report.

ALTER TABLE message ADD COLUMN form_or_group TEXT;
ALTER TABLE message ADD COLUMN is_private INTEGER NOT NULL DEFAULT 0;
ALTER TABLE delivery ADD COLUMN mailed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE fetch ADD COLUMN mailed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE outbox ADD COLUMN mailed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE outbox ADD COLUMN is_reply INTEGER NOT NULL DEFAULT 0;
ALTER TABLE outbox ADD COLUMN was_reviewed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE outbox ADD COLUMN was_edited INTEGER NOT NULL DEFAULT 0;
ALTER TABLE thread_mark ADD COLUMN is_shown INTEGER NOT NULL DEFAULT 0;
ALTER TABLE thread_mark ADD COLUMN noticed INTEGER NOT NULL DEFAULT 0;
ALTER TABLE thread_mark ADD COLUMN mailed INTEGER NOT NULL DEFAULT 0;

DROP INDEX delivery_stopped;
CREATE INDEX delivery_stopped ON delivery (message) WHERE state IN ('held', 'parked', 'unanswered');
CREATE INDEX thread_mark_shown ON thread_mark (message) WHERE is_shown;

CREATE TABLE forgotten_sender (
    address TEXT PRIMARY KEY,
    at      INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE notice (
    code       TEXT PRIMARY KEY,
    kind       TEXT NOT NULL,
    recipient  TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    send       INTEGER REFERENCES outbox ON DELETE SET NULL,
    message    INTEGER REFERENCES message ON DELETE SET NULL,
    version    TEXT NOT NULL,
    is_spent   INTEGER NOT NULL DEFAULT 0,
    helped     INTEGER NOT NULL DEFAULT 0,
    responses  INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX notice_recent ON notice (kind, created_at);
CREATE INDEX notice_send ON notice (send) WHERE send IS NOT NULL;
CREATE INDEX notice_message ON notice (message) WHERE message IS NOT NULL;
CREATE TABLE notice_backlog (message INTEGER PRIMARY KEY REFERENCES message ON DELETE CASCADE) STRICT;

CREATE TABLE turn_cost (
    at            INTEGER NOT NULL,
    route         TEXT NOT NULL,
    millis        INTEGER NOT NULL,
    has_failed    INTEGER NOT NULL,
    input_tokens  INTEGER,
    output_tokens INTEGER
) STRICT;
CREATE INDEX turn_cost_at ON turn_cost (at);

-- Earlier formats did not record edits, so only drafts that are still under review count in the report.
UPDATE outbox SET is_reply = parent IS NOT NULL AND mail ->> '$.purpose.forward' IS NULL, was_reviewed = state = 'review';
CREATE INDEX outbox_reviewed ON outbox (created_at) WHERE was_reviewed;
UPDATE message SET is_private = 1 WHERE (id, mailbox) IN (SELECT provider_id, mailbox FROM outbox WHERE author = 'notice');

-- Dead ends that earlier formats did not show: sends that failed after the provider took them, and held threads.
UPDATE outbox SET state = 'failed', code = iif(stage = 'bounced', 'bounced', 'failed'), spent_keys = spent_keys + 1,
                  detail = 'the provider took it, and it did not reach its recipient'
FROM message
WHERE outbox.state = 'sent' AND author != 'notice' AND stage IN ('bounced', 'failed')
  AND (message.id, message.mailbox) = (provider_id, outbox.mailbox);
UPDATE thread_mark SET is_shown = 1
WHERE hold IN ('handed_over', 'thread_cap')
  AND number IN (SELECT max(number) FROM thread_mark JOIN message ON key = thread_mark.message GROUP BY thread);

-- Migrated mail sets off no notices.
UPDATE outbox SET noticed = 1, mailed = 1 WHERE state NOT IN ('sent', 'rejected', 'queued');
UPDATE delivery SET mailed = 1 WHERE state IN ('held', 'parked');
UPDATE fetch SET mailed = 1 WHERE problem IS NOT NULL;
UPDATE thread_mark SET noticed = 1, mailed = 1;
