// The thread around one message, oldest first.

import { peek } from "./api.js";
import { el } from "./dom.js";
import { subject } from "./format.js";
import { Letter } from "./letter.js";
import { Pages } from "./pages.js";
import { Panel } from "./panel.js";
import { action, backLink } from "./parts.js";

export class Thread {
  #panel = new Panel(el("div.stack"));
  #letters = new Map();
  #pages;
  #isRevealed = false;

  constructor(id, email) {
    this.id = id;
    this.#pages = new Pages((cursor) => peek("get_thread", { message_id: id, email, cursor }));
    this.node = el("div.sheet", { tabindex: "-1" }, backLink(), this.#panel.node);
  }

  async update() {
    await this.#panel.load(this.#load(), ({ title, ids, hasMore }) => [
      el("h1", el("bdi", title)),
      hasMore && action("button.more", {}, "Show earlier messages", () => this.#showEarlier()),
      ids.map((id) => this.#letters.get(id).node),
    ]);
    if (!this.#isRevealed) this.#letters.get(this.id)?.node.scrollIntoView({ block: "nearest" });
    this.#isRevealed = true;
  }

  async #load() {
    const { pages, hasMore } = await this.#pages.load(this.id);
    const messages = pages.toReversed().flat();
    for (const { id } of messages.filter(({ id }) => !this.#letters.has(id))) {
      this.#letters.set(id, new Letter({ isExplained: id === this.id }));
    }
    await Promise.all(messages.map((message) => this.#letters.get(message.id).update(message)));
    return { title: subject(messages[0]), ids: messages.map(({ id }) => id), hasMore };
  }

  #showEarlier() {
    this.#pages.deepen();
    return this.update();
  }
}
