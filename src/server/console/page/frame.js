// Shows mail's HTML. The daemon has sanitised it; the frame's sandbox and policy are a second guard.

import { el } from "./dom.js";

// Without allow-scripts, nothing in the frame runs. allow-same-origin lets the page measure the frame's content.
const SANDBOX = "allow-same-origin allow-popups allow-popups-to-escape-sandbox";

const HEAD = `<!doctype html>
  <meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'self'">
  <link rel="stylesheet" href="/console/theme.css">
  <link rel="stylesheet" href="/console/frame.css">`;

const rules = { createHTML: (html) => HEAD + html };
const policy = globalThis.trustedTypes?.createPolicy("mail-frame", rules) ?? rules;

export function mailFrame(html) {
  const frame = el("iframe.html", { sandbox: SANDBOX, title: "The message as it was written" });
  frame.onload = () => {
    const root = frame.contentDocument.documentElement;
    // The sanitiser drops the direction of the mail's own <html> and <body>.
    frame.contentDocument.body.dir = "auto";
    for (const link of root.querySelectorAll("a[href]")) Object.assign(link, { target: "_blank", title: link.href });
    new ResizeObserver(() => (frame.style.height = `${root.offsetHeight}px`)).observe(root);
  };
  frame.srcdoc = policy.createHTML(html);
  return frame;
}
