// The pending item that is open: its decision, beside the thread that it belongs to. The item is looked up by its id,
// so it need not be on a page of the list.

import { call } from "./api.js";
import { Decision, editKey } from "./decision.js";
import { el, fill } from "./dom.js";
import { editor } from "./editor.js";
import { subject } from "./format.js";
import { isNamed, isOutgoing } from "./kinds.js";
import { providerReview } from "./outgoing.js";
import { Panel } from "./panel.js";
import { backLink, notice } from "./parts.js";
import { aboutReply, replyKey } from "./reply.js";
import { href } from "./route.js";
import { Thread } from "./thread.js";
import * as unsent from "./unsent.js";

export class Chosen {
  #title = el("h1", { dir: "auto" });
  #card = new Panel(el("div.stack"));
  #context = new Panel(el("div.stack"));
  #address;
  #beforeDecision;
  #thread;
  #wasShown = false;

  constructor(address, beforeDecision) {
    this.#address = address;
    this.#beforeDecision = beforeDecision;
    const columns = el("div.columns", this.#card.node, this.#context.node);
    this.node = el("div.sheet.wide", { tabindex: "-1" }, backLink(), el("div.stack", this.#title, columns));
  }

  async update(providerQueue, status) {
    const draw = ({ items, isUnsure }) => (items.length > 0 ? this.#draw(items, status) : this.#gone(isUnsure));
    await this.#card.load(this.#find(providerQueue), draw);
    await this.#thread?.update();
  }

  async #find(providerQueue) {
    const named = (items) => items.filter((item) => isNamed(item, this.#address));
    const { pending } = await call("list_pending", { id: this.#address.id, local_only: true });
    if (named(pending).length > 0) return { items: named(pending) };
    await providerQueue.firstRead;
    return { items: named(providerQueue.items), isUnsure: !this.#thread && providerQueue.warnings.length > 0 };
  }

  #draw(items, status) {
    const [item] = items;
    const hasChanged = this.#wasShown;
    this.#wasShown = true;
    fill(this.#title, subject(item));
    if (!hasChanged) this.#showContext(item, status);
    const onReply = () => this.#thread.startReply();
    return [
      hasChanged && notice("warn", "This has changed since you opened it. Read it again before you decide."),
      new Decision({ items, beforeDecision: this.#beforeDecision, onReply }).node,
    ];
  }

  #showContext(item, status) {
    if (item.kind === "provider_review") return this.#context.load(readReview(item, status), providerReview);
    const id = isOutgoing(item) ? (item.forwards ?? item.in_reply_to) : item.id;
    if (!id) return;
    const mark = isOutgoing(item) && (item.forwards ? "Goes out with it, files and all" : "In reply to this");
    this.#thread = new Thread({ id, email: item.email, mark, isBesideDecision: true, isExplained: !isOutgoing(item) });
    this.#context.show(id, () => this.#thread.node);
  }

  /** Says only what is known: the item may have been decided, withdrawn or expired. */
  #gone(isUnsure) {
    const key = editKey(this.#address);
    const edit = unsent.load(key);
    const id = edit?.parent?.id ?? this.#thread?.id ?? this.#address.id;
    const story = el("a", { href: href({ view: "mail", id }) }, "See what happened");
    return el(
      "div.decision",
      el("h2", isUnsure ? "This cannot be found now" : "This no longer waits for you"),
      el("p", "It was decided, was withdrawn or has expired. ", story),
      isUnsure && el("p", "Or it waits in the provider's review queue, which cannot be read now."),
      edit && leftoverEdit(key, edit),
    );
  }
}

/** An edit of a draft that no longer waits. It can become the owner's own reply, unless it answered nothing. */
function leftoverEdit(key, { title, href, parent }) {
  const submit = async (text, revision) => {
    const begun = unsent.load(replyKey(parent))?.text;
    unsent.save(replyKey(parent), { ...aboutReply(parent), text: begun ? `${begun}\n\n${text}` : text, revision });
    location.hash = aboutReply(parent).href;
  };
  const verb = parent && "Use it in a reply";
  const node = el(
    "div.stack",
    notice("warn", "Your edit is kept here."),
    editor({ key, about: { title, href, parent }, verb, submit, onClosed: () => node.remove() }),
  );
  return node;
}

async function readReview({ id, email }, status) {
  const account = (await status).mailboxes.find((mailbox) => mailbox.email === email)?.account;
  return call("get_review", { message_id: id }, account);
}
