"use strict";
// Keeps a page current. It asks the server whether anything changed, and if so redraws the parts marked data-live.
// It holds no connection open, so it goes on when the server comes back.

(() => {
  const { watch, pause } = document.body.dataset;
  if (!watch) return;
  const liveParts = (root) => [...root.querySelectorAll("[data-live][id]")];
  const drawn = new Map(liveParts(document).map((part) => [part.id, part.outerHTML]));
  const notice = document.getElementById("connection");
  const postponed = new Set();
  let isPressed = false;

  async function text(url) {
    const response = await fetch(url, { cache: "no-store" });
    if (response.status === 403) throw new Error("Signed out: open the address that evals view prints");
    if (response.status === 404) throw new Error("This is gone from the project");
    if (!response.ok) throw new Error("This page cannot be read now; reload to see why");
    return response.text();
  }

  // What the reader has opened, scrolled to and focused stays so.
  function replace(old, part) {
    const link = old.contains(document.activeElement) && document.activeElement.getAttribute("href");
    const folds = [...old.querySelectorAll("details")].map((fold) => [fold.firstElementChild.textContent, fold.open]);
    const top = scrollY;
    old.replaceWith(part);
    part.dispatchEvent(new Event("redrawn", { bubbles: true }));
    part.querySelectorAll("details").forEach((fold, at) => {
      if (folds[at]?.[0] === fold.firstElementChild.textContent) fold.open = folds[at][1];
    });
    if (link) part.querySelector(`[href="${CSS.escape(link)}"]`)?.focus({ preventScroll: true });
    scrollTo(scrollX, top);
  }

  // A part is left alone while the reader is choosing in it, selecting its text or listening to it.
  function isInUse(part) {
    const selection = getSelection();
    return (part.contains(document.activeElement) && document.activeElement.matches("select, input, textarea"))
      || (!selection.isCollapsed && part.contains(selection.anchorNode))
      || [...part.querySelectorAll("audio")].some((player) => !player.paused);
  }

  async function redraw() {
    const url = location.href;
    const page = new DOMParser().parseFromString(await text(url), "text/html");
    if (url !== location.href || isPressed) return;
    document.body.dataset.stamp = page.body.dataset.stamp;
    document.title = page.title;
    for (const part of liveParts(page)) {
      const old = document.getElementById(part.id);
      if (!old || drawn.get(part.id) === part.outerHTML) continue;
      if (isInUse(old)) {
        postponed.add(old);
        continue;
      }
      drawn.set(part.id, part.outerHTML);
      replace(old, part);
    }
  }

  async function check() {
    try {
      const isFreed = [...postponed].filter((part) => !isInUse(part) && postponed.delete(part)).length > 0;
      if (isFreed || !document.body.dataset.stamp || (await text(watch)) !== document.body.dataset.stamp) await redraw();
      notice.hidden = true;
    } catch (error) {
      notice.textContent = error instanceof TypeError ? "Reconnecting…" : error.message;
      notice.hidden = false;
    }
  }

  async function poll() {
    if (!document.hidden) await check();
    setTimeout(poll, pause);
  }

  // A link that is replaced between the press and the release would not be followed.
  for (const name of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
    addEventListener(name, (event) => { isPressed = name === "pointerdown" && !event.target.closest("select"); });
  }
  // After a script has changed the address.
  addEventListener("moved", () => {
    delete document.body.dataset.stamp;
    check();
  });
  setTimeout(poll, pause);
})();
