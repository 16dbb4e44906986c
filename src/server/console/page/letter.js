// One message: its sender, text and attachments, and how it was handled.

import { action } from "./actions.js";
import { call, peek } from "./api.js";
import { el, fill } from "./dom.js";
import { focusEditor } from "./editor.js";
import { fileButton } from "./files.js";
import { count, fullTime, sender, sentence, words } from "./format.js";
import { mailFrame } from "./frame.js";
import { Panel } from "./panel.js";
import { badge, fields, notice, trustBadge } from "./parts.js";
import { replyForm, replyKey } from "./reply.js";
import { story, toneOf } from "./story.js";
import * as unsent from "./unsent.js";

/** The most text that the daemon gives in one call. */
const MOST_CHARS = 1_000_000;

export class Letter {
  #head = new Panel(el("header"));
  #body = new Panel(el("div.body"));
  #reply = el("div");
  #story = new Panel(el("div.story"));
  #why = el("details.why", el("summary", "Why"), this.#story.node);
  #isChosen;
  #message;
  /** The message with all of its text, once that was asked for. A thread gives only the beginning. */
  #whole;
  /** The whole message as it was written, while that is shown in place of what the agent reads. */
  #original;

  /** The chosen message of a thread is shown in full from the start. `mark` is a label above it. */
  constructor({ isChosen = false, isExplained = false, mark }) {
    this.#isChosen = isChosen;
    this.#why.open = isExplained;
    this.#why.ontoggle = () => this.#message && this.#explain();
    const parts = [this.#head.node, this.#body.node, this.#reply, this.#why];
    this.node = el("article.letter", mark && el("h2.mark", mark), parts);
  }

  async update(message) {
    this.#message = message;
    if (this.#isChosen && message.truncated) this.#whole ??= await this.#readAll();
    this.#head.show(message, head);
    this.#showBody();
    if (unsent.load(replyKey(message))) this.#showReplyForm();
    await this.#explain();
  }

  startReply() {
    this.#showReplyForm();
    focusEditor(this.#reply);
  }

  #showReplyForm() {
    if (this.#reply.hasChildNodes()) return;
    const form = replyForm(this.#message, () => fill(this.#reply));
    fill(this.#reply, form);
  }

  #explain() {
    const { id, authentication } = this.#message;
    if (!this.#why.open) return;
    return this.#story.load(call("explain_message", { message_id: id }), (told) => story(told, authentication));
  }

  #showBody() {
    const message = this.#original ?? this.#whole ?? this.#message;
    const isOriginal = Boolean(this.#original);
    const label = isOriginal ? "Show what the agent reads" : "Show the original";
    const showAll = async () => {
      this.#whole = await this.#readAll();
      this.#showBody();
    };
    this.#body.show({ message, isOriginal }, () => [
      cautions(message).map((caution) => notice("warn", sentence(caution))),
      message.html ? mailFrame(message.html) : el("div.text", { dir: "auto" }, textOf(message) || placeholder(message)),
      message.truncated && action("button.more", {}, `Show all ${count(message.total_chars)} characters`, showAll),
      el(
        "div.files",
        message.direction === "inbound" && action("button", { "data-key": "reply" }, "Reply", () => this.startReply()),
        message.attachments.map((file) => fileButton(message, file)),
        action("button.quiet", { "data-key": "original" }, label, () => this.#toggleOriginal()),
      ),
    ]);
  }

  async #toggleOriginal() {
    this.#original = this.#original ? null : await this.#readAll({ untrimmed: true, include_html: true });
    this.#showBody();
  }

  async #readAll(options = {}) {
    const { id, email } = this.#message;
    const read = (offset) => peek("get_message", { message_id: id, email, offset, max_chars: MOST_CHARS, ...options });
    let part = await read(0);
    let text = textOf(part);
    while (part.truncated) {
      part = await read(part.next_offset);
      text += textOf(part);
    }
    return { ...part, text };
  }
}

/** The daemon ends a cut text with a line that tells an agent how to read on. That line is left out. */
const textOf = ({ text, truncated }) => (truncated ? text.slice(0, text.lastIndexOf("\n")) : text);

function head(message) {
  const from = sender(message.header_from);
  const name = message.direction === "inbound" && message.from_name;
  const progress = message.review_status ?? message.delivery_status ?? "sent";
  return [
    el(`span.avatar${message.trust === "own" ? ".own" : ""}`, { "aria-hidden": true }, [...from][0]),
    el(
      "div.parties",
      // The address comes first: the name is whatever the sender chose.
      el("div.from", el("bdi.address", from), name && el("bdi.name", name)),
      fields({ To: message.to.join(", "), Cc: message.cc?.join(", "), "Reply to": message.reply_to?.join(", ") }),
    ),
    el(
      "div.stamp",
      el("time", { datetime: message.created_at }, fullTime(message.created_at)),
      message.direction === "outbound" ? badge(toneOf(progress), words(progress)) : trustBadge(message),
    ),
  ];
}

function cautions({ flag_reason, hidden_text_removed, malformed, unreadable }) {
  return [
    flag_reason && `the provider flagged it: ${flag_reason}`,
    hidden_text_removed && "it has text that is hidden from a reader, which the agent is not shown either",
    malformed,
    unreadable && `its text cannot be read: ${unreadable}`,
  ].filter(Boolean);
}

const placeholder = ({ body_pending }) => el("em", body_pending ? "Its body has not been fetched yet." : "No text.");
