"use strict";
// Keeps a page current. It asks the server whether anything changed, and if so redraws the parts marked data-live.
// It holds no connection open, so it goes on when the server comes back.

(() => {
  const PAUSE_MS = 250;
  const { watch } = document.body.dataset;
  if (!watch) return;
  const liveParts = (root) => root.querySelectorAll("[data-live][id]");
  const drawn = new Map([...liveParts(document)].map((part) => [part.id, part.outerHTML]));

  async function text(url) {
    const response = await fetch(url, { cache: "no-store" });
    if (!response.ok) throw new Error(response.statusText);
    return response.text();
  }

  function replace(old, part) {
    const focused = old.contains(document.activeElement) && document.activeElement.getAttribute("href");
    old.replaceWith(part);
    if (focused) part.querySelector(`[href="${CSS.escape(focused)}"]`)?.focus({ preventScroll: true });
    part.dispatchEvent(new Event("redrawn", { bubbles: true }));
  }

  async function redraw() {
    const url = location.href;
    const page = new DOMParser().parseFromString(await text(url), "text/html");
    if (url !== location.href) return;
    document.body.dataset.stamp = page.body.dataset.stamp;
    document.title = page.title;
    for (const part of liveParts(page)) {
      const old = document.getElementById(part.id);
      if (!old || drawn.get(part.id) === part.outerHTML) continue;
      drawn.set(part.id, part.outerHTML);
      replace(old, part);
    }
  }

  async function poll() {
    try {
      if (!document.hidden && (await text(watch)) !== document.body.dataset.stamp) await redraw();
      document.getElementById("connection").hidden = true;
    } catch {
      document.getElementById("connection").hidden = false;
    }
    setTimeout(poll, PAUSE_MS);
  }

  poll();
})();
