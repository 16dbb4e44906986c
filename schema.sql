-- The mirror, and the queues that live in it. This file is the one source of the schema.
--
-- Times are microseconds since 1970, UTC. Lists and small records are JSON.
-- `link`, `search`, `gram` and the parsed columns of `message` can be rebuilt from `body`. Provider mail can be fetched
-- again while the provider keeps it. Nothing else can: this database is not only a cache.

PRAGMA application_id = 0x72737465; -- "rste"
PRAGMA user_version = 1;

CREATE TABLE mailbox (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    address         TEXT NOT NULL UNIQUE,
    account         TEXT,             -- that last served it; none if it only holds imported mail
    owner           TEXT,
    -- Set together, before any fetch can mark mail read. Mail up to the line that was read then is history.
    first_listed_at INTEGER,
    history_line    INTEGER,          -- by the provider's clock
    backfill_before INTEGER,          -- history before this is still to be listed
    watermark       INTEGER,          -- the newest `created_at` of a complete listing
    synced_at       INTEGER,          -- when that listing began
    full_pass_at    INTEGER,
    messages        INTEGER NOT NULL DEFAULT 0 -- kept here because counting rows grows with the mailbox
) STRICT;

CREATE TABLE message (
    -- `created_at` in milliseconds, or the next free number, so that row order is time order here and in `search`.
    key             INTEGER PRIMARY KEY,
    mailbox         INTEGER NOT NULL,
    thread          INTEGER NOT NULL, -- the key of one of its messages
    origin          TEXT NOT NULL,    -- owed, history, imported
    outbound        INTEGER NOT NULL,
    created_at      INTEGER NOT NULL,
    unread          INTEGER NOT NULL, -- ours; fetching flips the provider's
    deleted_at      INTEGER,
    purged          INTEGER NOT NULL DEFAULT 0, -- gone from the provider's trash
    changed_at      INTEGER,          -- when a change of ours reached the provider; older listings do not undo it
    id              TEXT NOT NULL,    -- the provider's
    header_from     TEXT,
    subject         TEXT NOT NULL,
    envelope_from   TEXT,
    verified_domain TEXT,
    "to"            TEXT,
    cc              TEXT,
    reply_to        TEXT,
    conversation_id TEXT,
    size_bytes      INTEGER,
    flag            TEXT,             -- why the provider flagged it
    sending         TEXT,             -- delivery and review status
    unsettled       INTEGER NOT NULL DEFAULT 0, -- `sending` may still change
    -- The rest is set when the body is stored.
    trust           TEXT,
    automated       INTEGER,
    attachments     INTEGER,
    preview         TEXT,
    arrival         INTEGER,          -- when, and never twice the same; only for unread inbound mail
    token           INTEGER,          -- its Message-ID, as in `link`
    parent_token    INTEGER,          -- the message that it answers
    fingerprint     INTEGER           -- sender, Message-ID and body
) STRICT;

CREATE UNIQUE INDEX message_id ON message (id, mailbox);
CREATE INDEX message_mailbox ON message (mailbox);
CREATE INDEX message_thread ON message (thread);
CREATE INDEX message_unread ON message (mailbox) WHERE unread;
CREATE INDEX message_outbound ON message (mailbox) WHERE outbound;
CREATE INDEX message_trashed ON message (mailbox) WHERE deleted_at IS NOT NULL;
CREATE INDEX message_with_files ON message (mailbox) WHERE attachments > 0;
CREATE INDEX message_flagged ON message (mailbox) WHERE flag IS NOT NULL;
CREATE INDEX message_unsettled ON message (mailbox) WHERE unsettled;
CREATE INDEX message_arrival ON message (arrival) WHERE arrival IS NOT NULL;

CREATE TABLE body (
    message  INTEGER PRIMARY KEY,
    evidence TEXT,                    -- the provider's verdicts
    extract  BLOB,                    -- the start of its text, compressed, where that is a small part of the source
    raw      BLOB NOT NULL            -- the MIME source, as one zstd frame
) STRICT;

-- Messages that name the same token share a thread.
CREATE TABLE link (
    token   INTEGER PRIMARY KEY,      -- 64 bits of SHA-256 over the mailbox and a Message-ID or conversation id
    message INTEGER NOT NULL          -- the one that bears this id if we hold it, else one that names it
) STRICT;

CREATE VIRTUAL TABLE search USING fts5 (
    subject, sender, recipients, files, text,
    content = '', contentless_delete = 1, tokenize = 'unicode61 remove_diacritics 2'
);
INSERT INTO search (search, rank) VALUES ('hashsize', 16777216);

-- Every three characters of each sender and subject, so that filtering by a part of either need not read every row.
CREATE VIRTUAL TABLE gram USING fts5 (text, content = '', contentless_delete = 1, detail = none, tokenize = trigram);
-- Messages that are still to be put there. That is done in bulk, which costs a tenth as much.
CREATE TABLE gram_backlog (message INTEGER PRIMARY KEY) STRICT;

-- Mail that retention removed, so that it is not fetched again.
CREATE TABLE pruned (
    mailbox INTEGER NOT NULL,
    id      TEXT NOT NULL,
    PRIMARY KEY (mailbox, id)
) STRICT, WITHOUT ROWID;

-- Labels -------------------------------------------------------------------------------------------------------------

CREATE TABLE label (
    message INTEGER NOT NULL,
    name    TEXT NOT NULL,
    local   INTEGER NOT NULL,         -- from a rule or inherited, so that the provider's list does not remove it
    PRIMARY KEY (message, name)
) STRICT, WITHOUT ROWID;
CREATE INDEX label_name ON label (name, message);

CREATE TABLE label_setting (
    name       TEXT PRIMARY KEY,
    skip_inbox INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE label_rule (
    id    INTEGER PRIMARY KEY AUTOINCREMENT,
    label TEXT NOT NULL,
    test  TEXT NOT NULL
) STRICT;

-- Queues -------------------------------------------------------------------------------------------------------------

-- Bodies that are still to be fetched.
CREATE TABLE fetch (
    message  INTEGER PRIMARY KEY,
    mailbox  INTEGER NOT NULL,
    urgency  INTEGER NOT NULL,        -- 0 a caller waits, 1 owed to an agent, 2 history
    failures INTEGER NOT NULL DEFAULT 0,
    due_at   INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX fetch_order ON fetch (mailbox, urgency);
CREATE INDEX fetch_retry ON fetch (due_at) WHERE due_at > 0;

-- Label, trash and read changes on their way to the provider.
CREATE TABLE change (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    message  INTEGER NOT NULL,
    change   TEXT NOT NULL,
    failures INTEGER NOT NULL DEFAULT 0,
    due_at   INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX change_message ON change (message);

-- One message owed to one route, and how that ended.
CREATE TABLE delivery (
    message  INTEGER NOT NULL,
    route    TEXT NOT NULL,           -- empty where no route matched or the body cannot be had
    mail_at  INTEGER NOT NULL,        -- its `created_at`; keys within a millisecond are in the order of storing
    rank     INTEGER,                 -- among the routes that may answer this message; none if this one never does
    state    TEXT NOT NULL,           -- waiting, held, parked; then answered, declined or delivered
    reason   TEXT,
    detail   TEXT,
    attempts INTEGER NOT NULL DEFAULT 0, -- that may have started; counted before they are made
    running  INTEGER NOT NULL DEFAULT 0,
    round    INTEGER NOT NULL DEFAULT 0, -- how often a person has replayed it
    approved INTEGER NOT NULL DEFAULT 0,
    due_at   INTEGER,
    PRIMARY KEY (message, route)
) STRICT, WITHOUT ROWID;
CREATE INDEX delivery_waiting ON delivery (route, mail_at) WHERE state = 'waiting';
CREATE INDEX delivery_stopped ON delivery (message) WHERE state IN ('held', 'parked');
CREATE INDEX delivery_lifts ON delivery (due_at) WHERE state = 'held' AND due_at IS NOT NULL;

CREATE TABLE outbox (
    number        INTEGER PRIMARY KEY AUTOINCREMENT,
    id            TEXT NOT NULL UNIQUE,
    mailbox       INTEGER NOT NULL,
    key           TEXT NOT NULL,      -- the idempotency key
    caller_key    TEXT,               -- the tool call's own, where the send took an automatic reply's key
    spent_keys    INTEGER NOT NULL DEFAULT 0, -- refusals that the provider would replay; each adds a suffix to the key
    digest        INTEGER NOT NULL,   -- of the content, to tell a repeated call from a reused key
    author        TEXT NOT NULL,      -- route, agent, owner
    approved      INTEGER NOT NULL DEFAULT 0,
    parent        INTEGER,            -- the message that it answers or forwards
    counted_for   TEXT,               -- the sender whose cap it counts against, if it is an automatic reply
    state         TEXT NOT NULL,      -- queued, review, parked, unknown, failed; then sent or rejected
    code          TEXT,
    detail        TEXT,
    failures      INTEGER NOT NULL DEFAULT 0,
    created_at    INTEGER NOT NULL,
    due_at        INTEGER NOT NULL DEFAULT 0,
    held_until    INTEGER,            -- a `send_at` that the provider cannot keep
    unclear_since INTEGER,            -- the first attempt that may have gone out; set before it is made
    provider_id   TEXT,
    receipt       TEXT,
    mail          TEXT NOT NULL,      -- without the contents of its files
    UNIQUE (mailbox, key)
) STRICT;
CREATE INDEX outbox_open ON outbox (state, number, mailbox) WHERE state NOT IN ('sent', 'rejected');
CREATE INDEX outbox_parent ON outbox (parent) WHERE parent IS NOT NULL;
CREATE INDEX outbox_provider_id ON outbox (provider_id) WHERE provider_id IS NOT NULL;
CREATE INDEX outbox_counted ON outbox (mailbox, created_at, counted_for) WHERE counted_for IS NOT NULL;

-- The bulk of a send, until it is over.
CREATE TABLE outbox_payload (
    send    INTEGER PRIMARY KEY,
    files   TEXT NOT NULL,
    request BLOB                      -- the exact bytes, stored before the first attempt
) STRICT;

CREATE TABLE draft (
    id         TEXT PRIMARY KEY,
    mailbox    INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    mail       TEXT NOT NULL
) STRICT;

-- A person's decisions, and the record for them ----------------------------------------------------------------------

CREATE TABLE event (
    message INTEGER NOT NULL,
    number  INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    route   TEXT NOT NULL,
    what    TEXT NOT NULL,
    PRIMARY KEY (message, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE paused_route (name TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- Marks a thread through one of its messages, so that it survives a merge. The newest mark holds.
CREATE TABLE thread_mark (
    number  INTEGER PRIMARY KEY AUTOINCREMENT,
    message INTEGER NOT NULL,
    mark    TEXT NOT NULL,            -- the reason why it is held; `resumed` if it no longer is
    at      INTEGER NOT NULL
) STRICT;
CREATE INDEX thread_mark_message ON thread_mark (message);

-- From `approve --always`.
CREATE TABLE allowed_sender (
    address TEXT NOT NULL,
    route   TEXT NOT NULL,
    PRIMARY KEY (address, route)
) STRICT, WITHOUT ROWID;

-- Whom each mailbox has written to.
CREATE TABLE correspondent (
    mailbox INTEGER NOT NULL,
    address TEXT NOT NULL,
    PRIMARY KEY (mailbox, address)
) STRICT, WITHOUT ROWID;
