ALTER TABLE delivery ADD COLUMN thread INTEGER NOT NULL DEFAULT 0;
ALTER TABLE delivery ADD COLUMN is_blocked INTEGER NOT NULL DEFAULT 0;
UPDATE delivery SET thread = (SELECT thread FROM message WHERE key = delivery.message);
DROP INDEX delivery_queue;
CREATE INDEX delivery_queue ON delivery (state, route, is_blocked, mail_at) WHERE state = 'waiting' OR state = 'running';
CREATE INDEX delivery_thread ON delivery (route, thread, mail_at) WHERE state = 'waiting';

ALTER TABLE thread_mark ADD COLUMN thread INTEGER NOT NULL DEFAULT 0;
UPDATE thread_mark SET thread = (SELECT thread FROM message WHERE key = thread_mark.message);
CREATE INDEX thread_mark_thread ON thread_mark (thread);

ALTER TABLE message ADD COLUMN shares_token INTEGER NOT NULL DEFAULT 0;
UPDATE message SET shares_token = 1 WHERE token IN (SELECT token FROM message GROUP BY token HAVING count(*) > 1);
CREATE INDEX message_sent_reply ON message (parent_token) WHERE outbound;

CREATE TABLE search_backlog (
    message    INTEGER PRIMARY KEY REFERENCES message ON DELETE CASCADE,
    subject    TEXT NOT NULL,
    sender     TEXT NOT NULL,
    recipients TEXT NOT NULL,
    files      TEXT NOT NULL,
    text       TEXT NOT NULL
) STRICT;
