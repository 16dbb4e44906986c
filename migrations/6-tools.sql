-- The texts that an agent's tools have shown it in the last day. A row outlives its message.
CREATE TABLE shown (
    digest  INTEGER PRIMARY KEY,      -- of the message's key and the text
    message INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    text    TEXT NOT NULL
) STRICT;
CREATE INDEX shown_at ON shown (at, message);

-- The correspondents to whom the mailbox has only sent replies that no person approved.
CREATE TABLE answered_stranger (
    mailbox INTEGER NOT NULL,
    address TEXT NOT NULL,
    PRIMARY KEY (mailbox, address)
) STRICT, WITHOUT ROWID;
INSERT OR IGNORE INTO answered_stranger SELECT mailbox, counted_for FROM outbox WHERE counted_for > '' AND NOT approved;

ALTER TABLE outbox ADD COLUMN is_follow_up INTEGER NOT NULL DEFAULT 0;
CREATE INDEX message_without_token ON message (size_bytes) WHERE token IS NULL AND trust IS NOT NULL;
