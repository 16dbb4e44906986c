// One pending item: everything that approving it would do, and the buttons to approve or reject it.

import { call, peek } from "./api.js";
import { el, fill } from "./dom.js";
import { fullTime, sender, sentence, subject } from "./format.js";
import { Letter, MOST_CHARS } from "./letter.js";
import { Panel } from "./panel.js";
import { action, advice, backLink, badge, fields, toast } from "./parts.js";

export const KINDS = {
  held_mail: { tone: "warn", name: "Held mail", verb: "Approve", effect: "Approving gives it to the agent." },
  parked_delivery: { tone: "bad", name: "Parked", verb: "Try again", effect: "It can be given to the agent again." },
  answer: { tone: "info", name: "Reply to review", verb: "Send", effect: "Nothing goes out until you send it." },
  held_send: { tone: "info", name: "Mail to review", verb: "Send", effect: "Nothing goes out until you send it." },
  parked_send: { tone: "bad", name: "Blocked send", verb: "Try again", effect: "It has not gone out." },
  failed_send: { tone: "bad", name: "Failed send", verb: "Try again", effect: "It has not reached everyone." },
  unknown_send: { tone: "bad", name: "Unknown outcome", verb: "Send again", effect: "That risks a second copy." },
  provider_review: { tone: "warn", name: "Held by the provider", verb: "Approve", effect: "Approving releases it." },
};

export const isOutgoing = (item) => item.text !== undefined;

export class Decision {
  #item;
  #onDecided;
  #draft = el("div.text", { dir: "auto" });
  #buttons = el("div.buttons");
  #context = new Panel(el("div.stack"));
  #letter;

  /** `items` share one id. `answers` are replies under review that approving their message would also send. */
  constructor({ items, answers, status, onDecided }) {
    const [item] = items;
    const { tone, name, effect } = KINDS[item.kind];
    const reasons = new Set(items.filter(({ detail }) => detail).map(({ detail }) => sentence(detail)));
    const remedy = tone === "bad" && isOutgoing(item) && el("p", advice(item.remedy));
    this.#item = item;
    this.#onDecided = onDecided;
    this.#letter = new Letter({ isExplained: !isOutgoing(item) });
    this.#offerChoices();
    this.node = el(
      "div.sheet",
      { tabindex: "-1" },
      backLink(),
      el(
        "div.stack",
        el("h1", el("bdi", subject(item))),
        el(
          "div.decision",
          el("div", badge(tone, name), el("p", [...reasons, effect].join(" ")), remedy),
          this.#buttons,
        ),
        isOutgoing(item) && outgoing(item, this.#draft),
        answers.map((answer) => outgoing(answer, el("div.text", { dir: "auto" }, answer.text))),
        this.#context.node,
      ),
    );
    if (item.kind === "provider_review") this.#context.load(readReview(item, status), review);
  }

  /** Keeps the message that the item is about up to date. */
  async update() {
    const item = this.#item;
    const id = isOutgoing(item) ? (item.forwards ?? item.in_reply_to) : item.id;
    if (!id || item.kind === "provider_review") return;
    const heading = item.forwards ? "Goes out with it, files and all" : "In reply to";
    const reading = peek("get_message", { message_id: id, email: item.email, max_chars: MOST_CHARS });
    const loading = reading.then((message) => this.#letter.update(message)).then(() => id);
    await this.#context.load(loading, () => [isOutgoing(item) && el("h2", heading), this.#letter.node]);
  }

  #offerChoices() {
    const { kind, text, reason } = this.#item;
    fill(this.#draft, text);
    fill(
      this.#buttons,
      action("button.primary", { "data-aim": "a" }, KINDS[kind].verb, () => this.#decide("approve")),
      reason === "not_allowed" &&
        action("button", {}, "Always allow this sender", () => this.#decide("approve", { always: true })),
      text && el("button", { "data-shortcut": "e", onclick: () => this.#edit() }, "Edit"),
      action("button.danger", { "data-aim": "r" }, "Reject", () => this.#decide("reject")),
    );
  }

  #edit() {
    const editor = el("textarea", { "aria-label": "The text to send", dir: "auto" }, this.#item.text);
    fill(this.#draft, editor, el("small", "Markdown works. This takes the place of the text and any HTML part."));
    fill(
      this.#buttons,
      action("button.primary", { "data-aim": "a" }, "Send edited", () =>
        this.#decide("approve", { text: editor.value }),
      ),
      // This button handles Escape, which would otherwise close the item and lose the edit.
      el("button", { "data-aim": "Escape", onclick: () => this.#offerChoices() }, "Discard the edit"),
    );
    editor.focus();
    editor.selectionStart = editor.value.length;
  }

  async #decide(tool, options = {}) {
    const { id, email, version, kind } = this.#item;
    const shown = kind === "provider_review" ? {} : { email, version };
    const { notes = [] } = await call(tool, { ids: [id], ...shown, ...options });
    const verb = tool === "approve" ? "Approved" : "Rejected";
    toast(
      "good",
      el("strong", `${verb}: `),
      el("bdi", subject(this.#item)),
      notes.map((note) => el("p", advice(note))),
    );
    this.#onDecided();
  }
}

/** Markup is shown as source, since rendering would conceal what it carries. */
const source = (title, code) => code && el("section.source", el("h3", title), el("pre", code));

function outgoing(item, text) {
  const envelope = fields({
    From: item.email,
    Recipients: item.to.join(", "),
    "Reply to": item.reply_to?.join(", "),
    Subject: subject(item),
    Files: item.attachments?.join(", "),
    Scheduled: item.send_at && fullTime(item.send_at),
  });
  return el(
    "article.letter.outgoing",
    el("header", envelope),
    el(
      "div.body",
      text,
      source("HTML part", item.html),
      source("The provider's template", item.template && JSON.stringify(item.template, null, 2)),
    ),
  );
}

async function readReview({ id, email }, status) {
  const account = (await status).mailboxes.find((mailbox) => mailbox.email === email)?.account;
  return call("get_review", { message_id: id }, account);
}

function review(held) {
  const envelope = fields({
    From: sender(held.header_from),
    Recipients: [held.to, held.cc, held.bcc].flat().filter(Boolean).join(", "),
    Files: held.attachments?.map(({ filename }) => filename).join(", "),
  });
  const html = source("HTML part", held.html);
  return el("article.letter", el("header", envelope), el("div.body", el("div.text", { dir: "auto" }, held.text), html));
}
