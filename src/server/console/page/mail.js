// The mail view: a folder or a search, beside the thread that is chosen.

import { call } from "./api.js";
import { el } from "./dom.js";
import { sender, subject } from "./format.js";
import { icon } from "./icons.js";
import { Pages } from "./pages.js";
import { Panel } from "./panel.js";
import { action, badge, empty, row, trustBadge } from "./parts.js";
import { current, near } from "./route.js";
import { Thread } from "./thread.js";

const PAGE_SIZE = 50;

const FOLDERS = [
  { name: "Inbox", filter: { read_status: "all" }, nothing: "No mail yet" },
  { name: "Unread", filter: { read_status: "unread" }, nothing: "Nothing is unread" },
  { name: "Sent", filter: { direction: "outbound" }, nothing: "Nothing has been sent" },
  { name: "All", filter: { direction: "all" }, nothing: "No mail yet" },
];

const folderNamed = (name) => FOLDERS.find((folder) => folder.name === name) ?? FOLDERS[0];

export class MailView {
  #search = el("input", { id: "search", type: "search", "aria-label": "Search" });
  #tabs = new Panel(el("nav.tabs", { "aria-label": "Folders" }));
  #rows = new Panel(el("div.rows"));
  #detail = new Panel(el("section.detail", { "aria-label": "Thread" }));
  #listing;
  #pages;
  #thread;

  constructor() {
    const onsubmit = (event) => {
      event.preventDefault();
      location.hash = near({ query: this.#search.value.trim(), id: null });
      this.#search.blur();
    };
    const form = el("form.search", { role: "search", onsubmit }, icon("search"), this.#search, el("kbd", "/"));
    const list = el("section.list", { "aria-label": "Mail" }, el("header", form, this.#tabs.node), this.#rows.node);
    this.node = el("div.split", list, this.#detail.node);
  }

  update(route) {
    return Promise.all([this.#updateList(route), this.#updateThread(route)]);
  }

  #updateList({ email, folder: name, query, id }) {
    const folder = folderNamed(name);
    const listing = JSON.stringify([email, name, query]);
    if (listing !== this.#listing) {
      const [tool, input] = query ? ["search_messages", { query }] : ["list_messages", folder.filter];
      this.#listing = listing;
      this.#pages = new Pages((cursor) => call(tool, { ...input, email, cursor, limit: PAGE_SIZE }));
      this.#search.value = query ?? "";
      this.#search.placeholder = `Search ${email ?? "all mail"}`;
      this.#rows.node.scrollTop = 0;
    }
    this.#tabs.show(listing, () => FOLDERS.map((each) => tab(each, !query && each === folder)));
    const loading = this.#pages.load().then((found) => ({ ...found, listing, id }));
    return this.#rows.load(loading, ({ pages, hasMore }) => {
      const messages = pages.flat();
      if (messages.length === 0) return nothingFound(folder, query);
      return [messages.map((message) => messageRow(message, message.id === id)), hasMore && this.#moreButton()];
    });
  }

  #moreButton() {
    return action("button.more", { "data-key": "more" }, "Show older mail", () => {
      this.#pages.deepen();
      return this.#updateList(current());
    });
  }

  #updateThread({ id, email }) {
    if (this.#thread?.id !== id) this.#thread = id && new Thread(id, email);
    const nothing = () => empty("mail", "No message chosen", "Reading here leaves mail unread for the agent.");
    this.#detail.show({ id }, () => this.#thread?.node ?? nothing());
    return this.#thread?.update();
  }
}

function tab({ name }, isCurrent) {
  const href = near({ folder: name, query: null, id: null });
  return el("a", { href, "aria-current": isCurrent, "data-key": name }, name);
}

function nothingFound(folder, query) {
  if (!query) return empty("mail", folder.nothing, "New mail shows here as it arrives.");
  return empty("search", "Nothing matches", "Try fewer words, `from:`, `subject:`, `has:attachment` or a `prefix*`.");
}

function messageRow(message, isSelected) {
  return row({
    id: message.id,
    party: message.direction === "outbound" ? `To ${message.to.join(", ")}` : sender(message.header_from),
    time: message.created_at,
    title: subject(message),
    summary: message.snippet,
    badges: [
      trustBadge(message),
      message.automated && badge("plain", "Automated"),
      message.attachment_count && badge("plain", String(message.attachment_count), "file"),
      message.labels.map((label) => badge("plain", label)),
    ],
    isUnread: message.read_status === "unread",
    isSelected,
  });
}
