-- The mirror, and the queues that live in it. This file is the one statement of the current schema. A change to it
-- needs a file in `migrations/` and a higher `user_version`.
--
-- Times are microseconds since 1970, UTC. Lists and small records are JSON.
-- `link`, `search`, `gram`, their backlogs, `file_text` and the parsed columns of `message` can be rebuilt from `body`.
-- Provider mail can be fetched again while the provider keeps it. Nothing else can: this database is not only a cache.

PRAGMA application_id = 0x72737465; -- "rste"
PRAGMA user_version = 7;

CREATE TABLE mailbox (
    id              INTEGER PRIMARY KEY AUTOINCREMENT,
    address         TEXT NOT NULL UNIQUE,
    account         TEXT,             -- the account that last served it; NULL if it only holds imported mail
    owner           TEXT,
    -- These four come from the provider's listing. They are first set before any fetch can mark mail read.
    checkpoint      TEXT,             -- where listing goes on; only the provider can read it
    first_listed_at INTEGER,
    listed_through  INTEGER,          -- no new mail up to this time is still to be listed
    backfill_before INTEGER,          -- history before this time is still to be listed
    synced_at       INTEGER,          -- when the last complete listing began, by our clock
    messages        INTEGER NOT NULL DEFAULT 0 -- kept here because counting rows grows with the mailbox
) STRICT;

CREATE TABLE message (
    -- `created_at` in milliseconds, or the next free number, so that row order is time order here and in `search`.
    key             INTEGER PRIMARY KEY,
    mailbox         INTEGER NOT NULL,
    thread          INTEGER NOT NULL, -- the key of one of its messages
    origin          TEXT NOT NULL,    -- new, history, imported
    outbound        INTEGER NOT NULL,
    created_at      INTEGER NOT NULL,
    unread          INTEGER NOT NULL, -- our own read state; fetching marks mail read at the provider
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
    sending         TEXT,             -- the provider's own words about sent mail
    -- These eight are set when the body is stored.
    trust           TEXT,
    automated       INTEGER,
    attachments     INTEGER,
    preview         TEXT,
    arrival         INTEGER,          -- when the body of new mail was stored; never twice the same
    token           INTEGER,          -- its Message-ID, as in `link`
    parent_token    INTEGER,          -- the message that it answers
    fingerprint     INTEGER,          -- a hash of the sender, the Message-ID and the text
    stage           TEXT,             -- of sent mail: in_review, under_way, delivered, bounced, rejected, failed
    unreadable      TEXT,             -- why its text cannot be read at all, for example because it is encrypted
    form_or_group   TEXT,             -- why it counts as automated, if a person may have written it all the same
    is_private      INTEGER NOT NULL DEFAULT 0, -- a notice, or mail with a notice's code: no agent may see it
    shares_token    INTEGER NOT NULL DEFAULT 0  -- another message bears the same Message-ID, so it may be a copy
) STRICT;

CREATE UNIQUE INDEX message_id ON message (id, mailbox);
CREATE INDEX message_mailbox ON message (mailbox);
CREATE INDEX message_thread ON message (thread);
CREATE INDEX message_unread ON message (mailbox) WHERE unread;
CREATE INDEX message_outbound ON message (mailbox) WHERE outbound;
CREATE INDEX message_sent_reply ON message (parent_token) WHERE outbound;
CREATE INDEX message_trashed ON message (mailbox) WHERE deleted_at IS NOT NULL;
CREATE INDEX message_with_files ON message (mailbox) WHERE attachments > 0;
CREATE INDEX message_flagged ON message (mailbox) WHERE flag IS NOT NULL;
CREATE INDEX message_unsettled ON message (mailbox) WHERE stage IN ('in_review', 'under_way');
CREATE INDEX message_without_token ON message (size_bytes) WHERE token IS NULL AND trust IS NOT NULL;
CREATE INDEX message_arrival ON message (arrival) WHERE arrival IS NOT NULL;

CREATE TABLE body (
    message  INTEGER PRIMARY KEY REFERENCES message ON DELETE CASCADE,
    evidence TEXT,                    -- the provider's verdicts
    extract  BLOB,                    -- for snippets: the start of the text, compressed, if `raw` is much larger
    raw      BLOB NOT NULL            -- the MIME source, as one zstd frame
) STRICT;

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
-- New mail that is not in `search` yet. It is added in bulk, and before any search.
CREATE TABLE search_backlog (
    message    INTEGER PRIMARY KEY REFERENCES message ON DELETE CASCADE,
    subject    TEXT NOT NULL,
    sender     TEXT NOT NULL,
    recipients TEXT NOT NULL,
    files      TEXT NOT NULL,
    text       TEXT NOT NULL
) STRICT;

-- Every three characters of each sender and subject, so that filtering by a part of either need not read every row.
CREATE VIRTUAL TABLE gram USING fts5 (text, content = '', contentless_delete = 1, detail = none, tokenize = trigram);
-- Messages that are not in `gram` yet. They are added in bulk, which costs a tenth as much.
CREATE TABLE gram_backlog (message INTEGER PRIMARY KEY REFERENCES message ON DELETE CASCADE) STRICT;

-- The text of a message's attachments, as one zstd frame of JSON.
CREATE TABLE file_text (
    message INTEGER PRIMARY KEY REFERENCES message ON DELETE CASCADE,
    texts   BLOB NOT NULL
) STRICT;
-- Messages whose attachments are still to be read.
CREATE TABLE file_backlog (
    message INTEGER PRIMARY KEY REFERENCES message ON DELETE CASCADE,
    due_at  INTEGER NOT NULL
) STRICT;

-- One row: the version of the rules by which text is derived from `body`, and how far a rebuild has come.
CREATE TABLE text_rules (
    version        INTEGER NOT NULL,
    rebuild_before INTEGER            -- messages with a lower key still have text by older rules
) STRICT;
INSERT INTO text_rules VALUES (1, NULL);

-- Mail that retention removed, so that it is not fetched again.
CREATE TABLE pruned (
    mailbox INTEGER NOT NULL,
    id      TEXT NOT NULL,
    PRIMARY KEY (mailbox, id)
) STRICT, WITHOUT ROWID;

-- Labels -------------------------------------------------------------------------------------------------------------

CREATE TABLE label (
    message INTEGER NOT NULL REFERENCES message ON DELETE CASCADE,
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
    message  INTEGER PRIMARY KEY REFERENCES message ON DELETE CASCADE,
    mailbox  INTEGER NOT NULL,
    urgency  INTEGER NOT NULL,        -- 0 a caller waits, 3 new mail from a listed sender, 1 other new mail,
                                      -- 4 sent by another device, 2 history
    failures INTEGER NOT NULL DEFAULT 0,
    due_at   INTEGER NOT NULL DEFAULT 0,
    problem  TEXT,                    -- set while new mail keeps failing and the owner has not dismissed that
    noticed  INTEGER NOT NULL DEFAULT 0, -- these two are as in `delivery`
    mailed   INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX fetch_order ON fetch (mailbox, urgency);
CREATE INDEX fetch_retry ON fetch (due_at) WHERE due_at > 0;
CREATE INDEX fetch_stuck ON fetch (message) WHERE problem IS NOT NULL;

-- Changes to messages, on their way to the provider.
CREATE TABLE change (
    id       INTEGER PRIMARY KEY AUTOINCREMENT,
    message  INTEGER NOT NULL REFERENCES message ON DELETE CASCADE,
    change   TEXT NOT NULL,
    is_trash INTEGER NOT NULL,        -- it moves the message to the trash
    failures INTEGER NOT NULL DEFAULT 0,
    due_at   INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX change_message ON change (message);

-- One message on its way to one route. `src/state/delivery.rs` has the states.
CREATE TABLE delivery (
    message     INTEGER NOT NULL REFERENCES message ON DELETE CASCADE,
    route       TEXT NOT NULL,
    mail_at     INTEGER NOT NULL,     -- the message's `created_at`; keys within a millisecond are in storing order
    rank        INTEGER,              -- among the routes that may answer this message; NULL if this one never does
    turn        INTEGER,              -- the newest of the messages that the agent gets together with this one
    state       TEXT NOT NULL,        -- waiting, running, held, parked, unanswered, ended
    reason      TEXT,
    detail      TEXT,
    has_replied INTEGER NOT NULL DEFAULT 0, -- the agent replied with a tool during the running turn
    due_at      INTEGER,              -- of the next attempt, or when the cap lifts
    attempts    INTEGER NOT NULL DEFAULT 0,
    round       INTEGER NOT NULL DEFAULT 0,
    approved    INTEGER NOT NULL DEFAULT 0,
    noticed     INTEGER NOT NULL DEFAULT 0, -- the desktop and the `[notify]` command have been told of this state
    mailed      INTEGER NOT NULL DEFAULT 0, -- this state needs no more mail to the owner
    thread      INTEGER NOT NULL DEFAULT 0, -- the message's `thread`
    is_blocked  INTEGER NOT NULL DEFAULT 0, -- it waits for another delivery, so the queue skips it until that one moves
    PRIMARY KEY (message, route)
) STRICT, WITHOUT ROWID;
CREATE INDEX delivery_queue ON delivery (state, route, is_blocked, mail_at) WHERE state = 'waiting' OR state = 'running';
CREATE INDEX delivery_thread ON delivery (route, thread, mail_at) WHERE state = 'waiting';
CREATE INDEX delivery_stopped ON delivery (message) WHERE state IN ('held', 'parked', 'unanswered');
CREATE INDEX delivery_lifts ON delivery (due_at) WHERE state = 'held' AND due_at IS NOT NULL;

-- Mail to send. `src/state/send.rs` has the states.
CREATE TABLE outbox (
    number        INTEGER PRIMARY KEY AUTOINCREMENT,
    id            TEXT NOT NULL UNIQUE,
    mailbox       INTEGER NOT NULL,
    key           TEXT NOT NULL,      -- the idempotency key
    caller_key    TEXT,               -- the tool call's own key, where the send took an automatic reply's
    spent_keys    INTEGER NOT NULL DEFAULT 0, -- failures that the provider would replay; each changes the key's suffix
    digest        INTEGER NOT NULL,   -- a hash of the content, to tell a repeated call from a reused key
    author        TEXT NOT NULL,      -- route, agent, owner, notice
    approved      INTEGER NOT NULL DEFAULT 0,
    parent        INTEGER REFERENCES message ON DELETE SET NULL, -- the message that it answers or forwards
    counted_for   TEXT,               -- the correspondent whose cap it counts against, if it is an automatic reply or a follow-up
    created_at    INTEGER NOT NULL,
    state         TEXT NOT NULL,      -- review, queued, parked, unknown, failed; then sent or rejected
    reason        TEXT,               -- the kind of review or of rejection
    code          TEXT,
    detail        TEXT,
    failures      INTEGER NOT NULL DEFAULT 0,
    due_at        INTEGER NOT NULL DEFAULT 0,
    held_until    INTEGER,            -- a `send_at` that the provider cannot keep
    doubt         TEXT,               -- which attempt may have gone out; set before the attempt is made
    unclear_since INTEGER,            -- when the first such attempt began
    provider_id   TEXT,
    receipt       TEXT,
    noticed       INTEGER NOT NULL DEFAULT 0, -- as in `delivery`
    mail          TEXT NOT NULL,      -- without the contents of its files
    mailed        INTEGER NOT NULL DEFAULT 0, -- as in `delivery`
    is_reply      INTEGER NOT NULL DEFAULT 0, -- it answers `parent`; a forward and a notice do not
    was_reviewed  INTEGER NOT NULL DEFAULT 0,
    was_edited    INTEGER NOT NULL DEFAULT 0,
    is_follow_up  INTEGER NOT NULL DEFAULT 0, -- an agent's further reply to mail that has its answer
    UNIQUE (mailbox, key)
) STRICT;
CREATE INDEX outbox_open ON outbox (state, number, mailbox) WHERE state NOT IN ('sent', 'rejected');
CREATE INDEX outbox_parent ON outbox (parent) WHERE parent IS NOT NULL;
CREATE INDEX outbox_caller_key ON outbox (caller_key) WHERE caller_key IS NOT NULL;
CREATE INDEX outbox_provider_id ON outbox (provider_id) WHERE provider_id IS NOT NULL;
CREATE INDEX outbox_reviewed ON outbox (created_at) WHERE was_reviewed;
CREATE INDEX outbox_counted ON outbox (mailbox, created_at, counted_for) WHERE counted_for IS NOT NULL;

-- The large parts of a send. They are kept until it is sent or rejected.
CREATE TABLE outbox_payload (
    send    INTEGER PRIMARY KEY REFERENCES outbox ON DELETE CASCADE,
    files   TEXT NOT NULL,
    request BLOB                      -- the exact bytes, stored before the first attempt
) STRICT;

-- The messages that a reply answers besides its parent, because the agent got them in the same turn.
CREATE TABLE also_answers (
    message INTEGER NOT NULL REFERENCES message ON DELETE CASCADE,
    send    INTEGER NOT NULL REFERENCES outbox ON DELETE CASCADE,
    PRIMARY KEY (message, send)
) STRICT, WITHOUT ROWID;
CREATE INDEX also_answers_send ON also_answers (send);

CREATE TABLE draft (
    id         TEXT PRIMARY KEY,
    mailbox    INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    mail       TEXT NOT NULL
) STRICT;

-- A person's decisions, and the record for them ----------------------------------------------------------------------

-- The timeline that `restante why` shows.
CREATE TABLE event (
    message INTEGER NOT NULL REFERENCES message ON DELETE CASCADE,
    number  INTEGER NOT NULL,
    at      INTEGER NOT NULL,
    route   TEXT,
    what    TEXT NOT NULL,
    PRIMARY KEY (message, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE paused_route (name TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- Holds or resumes a thread, at one of its messages. The newest mark counts.
CREATE TABLE thread_mark (
    number  INTEGER PRIMARY KEY AUTOINCREMENT,
    message INTEGER NOT NULL REFERENCES message ON DELETE CASCADE,
    hold    TEXT,                     -- why the thread is held; NULL if it was resumed
    at      INTEGER NOT NULL,
    is_shown INTEGER NOT NULL DEFAULT 0, -- the hold is pending: the owner did not set it, and has not dealt with it
    noticed INTEGER NOT NULL DEFAULT 0, -- these two are as in `delivery`
    mailed  INTEGER NOT NULL DEFAULT 0,
    thread  INTEGER NOT NULL DEFAULT 0  -- the message's `thread`
) STRICT;
CREATE INDEX thread_mark_thread ON thread_mark (thread);
CREATE INDEX thread_mark_message ON thread_mark (message);
CREATE INDEX thread_mark_shown ON thread_mark (message) WHERE is_shown;

-- From `approve --always`.
CREATE TABLE allowed_sender (
    address TEXT NOT NULL,
    route   TEXT NOT NULL,
    PRIMARY KEY (address, route)
) STRICT, WITHOUT ROWID;

-- From `reject --forget`. What introduced the address to a thread before `at` no longer counts.
CREATE TABLE forgotten_sender (
    address TEXT PRIMARY KEY,
    at      INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

-- Mail to the owner about what waits for them. Rows stay, so that late answers are still kept from the agent.
CREATE TABLE notice (
    code       TEXT PRIMARY KEY,
    kind       TEXT NOT NULL,         -- item, digest, strangers
    recipient  TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    send       INTEGER REFERENCES outbox ON DELETE SET NULL,  -- the held send that an item is about,
    message    INTEGER REFERENCES message ON DELETE SET NULL, -- or else the mail that was handed over
    version    TEXT NOT NULL,         -- of the item as it was shown; of a digest, the conditions that it named
    is_spent   INTEGER NOT NULL DEFAULT 0,
    helped     INTEGER NOT NULL DEFAULT 0, -- the owner has been told how to answer it
    responses  INTEGER NOT NULL DEFAULT 0  -- how often the owner has been told that an answer changed nothing
) STRICT;
CREATE INDEX notice_recent ON notice (kind, created_at);
CREATE INDEX notice_send ON notice (send) WHERE send IS NOT NULL;
CREATE INDEX notice_message ON notice (message) WHERE message IS NOT NULL;
-- New mail with a notice's code, still to be read for a decision.
CREATE TABLE notice_backlog (message INTEGER PRIMARY KEY REFERENCES message ON DELETE CASCADE) STRICT;

-- What each turn of an agent cost, for `restante report`.
CREATE TABLE turn_cost (
    at            INTEGER NOT NULL,
    route         TEXT NOT NULL,
    millis        INTEGER NOT NULL,
    has_failed    INTEGER NOT NULL,
    input_tokens  INTEGER,            -- NULL if the agent did not say
    output_tokens INTEGER
) STRICT;
CREATE INDEX turn_cost_at ON turn_cost (at);

-- Whom each mailbox has written to.
CREATE TABLE correspondent (
    mailbox INTEGER NOT NULL,
    address TEXT NOT NULL,
    PRIMARY KEY (mailbox, address)
) STRICT, WITHOUT ROWID;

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
