// What each kind of pending item is called, and what approving and rejecting it do.

const SEND = {
  tone: "info",
  effect: "Nothing goes out until you send it.",
  approve: ["Send", "Queued to send"],
  reject: ["Reject", "Rejected"],
};
const STOPPED_SEND = { tone: "bad", approve: ["Try again", "Queued to send again"], reject: ["Dismiss", "Dismissed"] };

/** `approve` and `reject` each hold a button's label, and what to say once the daemon has agreed. */
const KINDS = {
  held_mail: {
    tone: "warn",
    name: "Held mail",
    effect: "Approving gives it to the agent.",
    approve: ["Approve", "Approved"],
    reject: ["Reject", "Rejected"],
  },
  parked_delivery: {
    tone: "bad",
    name: "Parked",
    effect: "It can be given to the agent again.",
    approve: ["Try again", "Queued for the agent"],
    reject: ["Dismiss", "Dismissed"],
  },
  unanswered: {
    tone: "warn",
    name: "Unanswered",
    effect: "Its sender has had no reply.",
    approve: ["Ask the agent again", "Queued for the agent"],
    reject: ["Dismiss", "Dismissed"],
  },
  held_thread: {
    tone: "warn",
    name: "Held thread",
    effect: "If you keep the thread, it stays held and leaves this list.",
    approve: ["Give back to the agent", "Given back to the agent"],
    reject: ["Keep it", "Kept for you"],
  },
  answer: { ...SEND, name: "Reply to review" },
  held_send: { ...SEND, name: "Mail to review" },
  parked_send: { ...STOPPED_SEND, name: "Blocked send", effect: "It has not gone out." },
  failed_send: { ...STOPPED_SEND, name: "Failed send", effect: "It has not reached everyone." },
  unknown_send: {
    ...STOPPED_SEND,
    name: "Unknown outcome",
    effect: "Sending it again risks a second copy.",
    approve: ["Send again", "Queued to send again"],
  },
  provider_review: {
    tone: "warn",
    name: "Held by the provider",
    effect: "Approving releases it.",
    approve: ["Approve", "Approved"],
    reject: ["Reject", "Rejected"],
  },
};

/** What differs for some reasons, by "kind/reason". */
const SPECIAL = {
  "answer/doubtful": { tone: "warn", name: "Doubtful reply" },
  "answer/handed_over": { tone: "warn", name: "Draft with a hand-over" },
  "held_mail/handed_over": {
    name: "Handed to you",
    effect: "Write a reply, or give the thread back to the agent.",
    approve: null,
    reject: ["Dismiss", "Dismissed"],
  },
  "unanswered/private": { approve: null },
  "unanswered/automated": {
    effect: "To have the agent answer such mail, set `answer_automated` on its route.",
    approve: null,
  },
};

export const kindOf = ({ kind, reason }) => ({ ...KINDS[kind], ...SPECIAL[`${kind}/${reason}`] });

export const isOutgoing = (item) => item.text !== undefined;
export const isHeldWithThread = ({ kind, reason }) =>
  kind === "held_mail" && ["paused", "handed_over", "thread_cap"].includes(reason);
export const isFromStranger = ({ kind, reason }) =>
  kind === "held_mail" && ["not_allowed", "unverified"].includes(reason);

/** The part of the URL that names an item. A message and the hold on its thread have the same id. */
export const address = ({ id, email, kind }) => ({ id, email, hold: kind === "held_thread" ? "thread" : undefined });

/** Items with the same key are decided together: a message that is held on several routes is decided once. */
export const keyOf = (item) => Object.values(address(item)).join(" ");

/** Whether the URL names this item. A link may leave the mailbox out. */
export const isNamed = (item, { id, email = item.email, hold }) =>
  item.id === id && item.email === email && address(item).hold === hold;

/** The arguments that make `approve` and `reject` apply to this item only as it was shown. */
export const exactly = ({ id, email, version, kind }) =>
  kind === "provider_review" ? { ids: [id] } : { ids: [id], email, version };
