-- Where a provider with folders keeps each message. A message can be in several folders, or for a while in none.
CREATE TABLE location (
    mailbox    INTEGER NOT NULL,
    folder     TEXT NOT NULL,
    generation INTEGER NOT NULL,      -- at IMAP, the folder's UIDVALIDITY
    number     INTEGER NOT NULL,      -- at IMAP, the UID
    message    INTEGER NOT NULL REFERENCES message ON DELETE CASCADE,
    filing     TEXT NOT NULL,         -- kept, junk, trash
    unread     INTEGER NOT NULL,      -- these two are as the provider last showed them
    answered   INTEGER NOT NULL,
    PRIMARY KEY (mailbox, folder, generation, number)
) STRICT, WITHOUT ROWID;
CREATE INDEX location_message ON location (message);

-- The signatures that have proven a sender. Rows outlive their message, so that old mail cannot be replayed either.
CREATE TABLE signature (
    digest  INTEGER PRIMARY KEY,      -- of the mailbox and the signature
    message INTEGER NOT NULL          -- the first that came with it
) STRICT;
