// The server renders each pair or answer. This sends the rater's moves, and handles the keyboard.

// A choice's own key comes first, so R formats only where it does not mean "right".
const KEYS = { s: "skip", u: "undo", m: "format", r: "format", n: "note", j: "down", k: "up", backspace: "up", "?": "keys" };

// A move that gets no answer in the first time is sent again, with the second.
const PATIENCE_MS = [8_000, 60_000];
const DOING = { rate: "Saving", skip: "Skipping", undo: "Undoing" };

const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
const find = (selector) => document.querySelector(selector);
const questions = () => [...document.querySelectorAll("#ballot fieldset")];
const picks = () => questions().map((question) => question.querySelector(":checked")?.value ?? null);
const token = () => find("#ballot")?.dataset.token;
const ballot = () => ({ picks: picks(), note: find("#ballot textarea").value });
const busy = () => document.body.ariaBusy === "true";

// The name is kept by the browser and never in the address, which people pass on.
const { browser = newId(), rater: remembered } = JSON.parse(localStorage.getItem(location.pathname)) ?? {};
let rater;
let unanswered = {};
let replacing;
let takenName;
let active = 0;
let fading;

const actions = {
  skip: () => find("[data-action=skip]") && move("skip", { token: token() }),
  undo: () => move("undo"),
  revisit: () => move("revisit"),
  note: () => find("#ballot textarea")?.focus(),
  down: () => activate(active + 1),
  up: () => activate(active - 1),
  keys: () => find("#keys").showModal(),
  format: () => format(!document.body.classList.contains("formatted")),
  show: () => move("show"),
  leave: () => welcome(""),
  jump: (button) => find(`#${button.dataset.to}`).scrollIntoView(),
};

// The server makes a move once however often it is sent, so sending it again is how to learn what became of it.
async function send(request) {
  const said = JSON.stringify(request);
  if (unanswered.said !== said) unanswered = { said, id: newId() };
  const body = JSON.stringify({ ...request, id: unanswered.id });
  for (const patience of PATIENCE_MS) {
    try {
      const response = await fetch("move", { method: "POST", body, signal: AbortSignal.timeout(patience) });
      const reply = response.ok ? await response.json() : { refusal: await response.text() };
      unanswered = {};
      return reply;
    } catch {
      say(`The server has not answered. ${doubt(request.action)} Trying again…`, "waiting");
    }
  }
  return { refusal: `The server did not answer. ${doubt(request.action)} Try again once it is running.` };
}

function doubt(action) {
  if (action === "rate") return "Your answer may or may not be saved; it is kept on this page.";
  return action in DOING ? `The ${action} may or may not have been made.` : "";
}

// A change to the ballot while it is being saved would be lost.
function lock(locked) {
  document.body.ariaBusy = String(locked);
  find("#ballot")?.toggleAttribute("inert", locked);
}

async function move(action, details = {}) {
  if (busy()) return {};
  const focused = document.activeElement;
  lock(true);
  const slow = setTimeout(() => say(`${DOING[action] ?? "Loading"}…`, "waiting"), 400);
  const reply = await send({ action, rater, ...details });
  clearTimeout(slow);
  lock(false);
  if (reply.html) {
    if (action === "rate") sessionStorage.removeItem(details.token);
    show(reply);
    say(reply.message, reply.problem ? "problem" : "");
  } else {
    focused.focus({ preventScroll: true });
    if (reply.question) replacing = details.token;
    say(reply.refusal ?? (action === "join" ? "" : reply.question), "problem");
  }
  return reply;
}

async function join(name, sure = false) {
  const reply = await move("join", { rater: name, browser, sure });
  // To give a name again, having been told that it is taken, is to say that it is yours.
  if (reply.question && reply.rater === takenName) return join(name, true);
  if (!reply.html) return welcome(reply.question ? "" : name, reply);
  rater = name;
  localStorage.setItem(location.pathname, JSON.stringify({ browser, rater }));
}

function welcome(name, { question, rater: holder } = {}) {
  takenName = holder;
  find("#screen").replaceChildren();
  find("#welcome").hidden = false;
  find("#taken").hidden = !question;
  find("#taken .notice").textContent = question ?? "";
  find("#taken button").textContent = `I am ${holder}: continue`;
  find("#taken button").onclick = () => join(holder, true);
  find("#rater").value = name;
  find("#rater").focus();
}

function show({ html, media }) {
  find("#welcome").hidden = true;
  find("#screen").innerHTML = html;
  fillView(find("#screen"), media);
  replacing = undefined;
  read();
  scrollTo(0, 0);
  format(document.body.classList.contains("formatted"));
  if (!token()) return;
  const draft = JSON.parse(sessionStorage.getItem(token()));
  if (draft) {
    draft.picks.forEach((pick, index) => pick && check(index, pick));
    find("#ballot textarea").value = draft.note;
  }
  activate(Math.max(0, picks().indexOf(null)));
  reflect();
}

function say(text, kind = "") {
  const message = find("#message");
  clearTimeout(fading);
  message.textContent = text;
  message.className = kind;
  if (!kind) fading = setTimeout(() => (message.textContent = ""), 1500);
}

function format(formatted) {
  document.body.classList.toggle("formatted", formatted);
  find("[data-action=format]")?.setAttribute("aria-pressed", formatted);
}

// Gives the keyboard back to the page: letters choose, and arrows scroll.
function read() {
  find("main").focus({ preventScroll: true });
}

function activate(index) {
  active = Math.min(Math.max(index, 0), questions().length - 1);
  questions().forEach((question, at) => question.classList.toggle("active", at === active));
}

function check(index, pick) {
  questions()[index].querySelector(`[value=${pick}]`).checked = true;
}

function reflect() {
  find("#ballot").classList.toggle("complete", !picks().includes(null));
  const note = find("#ballot textarea");
  note.rows = note.value.split("\n").length;
  find(".responses").dataset.overall = picks().at(-1) ?? "";
}

// A reload must not cost a half-made answer.
function keepDraft() {
  reflect();
  sessionStorage.setItem(token(), JSON.stringify(ballot()));
}

function pick(value) {
  check(active, value);
  read();
  activate(active + 1);
  keepDraft();
}

function save() {
  const open = picks().indexOf(null);
  if (open < 0) return move("rate", { token: token(), ballot: ballot(), sure: replacing === token() });
  read();
  activate(open);
  questions()[open].scrollIntoView({ block: "nearest" });
  const question = questions()[open].querySelector("legend").textContent;
  say(questions().length > 1 ? `Make a choice for ${question} first.` : "Make a choice first.");
}

// A key that gives no Latin letter or digit, as on a Russian or French keyboard, goes by its place.
function keyOf(event) {
  const key = event.key.toLowerCase();
  if (/^[a-z0-9?]+$/.test(key) && !["dead", "process"].includes(key)) return key;
  return event.code.match(event.shiftKey ? /^Key(.)$/ : /^(?:Key|Digit)(.)$/)?.[1].toLowerCase() ?? "";
}

function commandFor(event) {
  const key = keyOf(event);
  if (event.target.matches("textarea")) {
    if (key === "escape") return read;
    // A phone has no Shift and Enter, so there Enter starts a line.
    return key === "enter" && !event.shiftKey && !matchMedia("(pointer: coarse)").matches ? save : null;
  }
  if (event.ctrlKey || event.metaKey || event.altKey) return null;
  if (key === "enter") return token() && !event.target.matches("button, summary, audio") ? save : null;
  const choice = find(`[data-keys~="${key}"]`);
  return choice ? () => pick(choice.value) : actions[KEYS[key]];
}

function listen() {
  document.addEventListener("keydown", (event) => {
    if (find("#keys").open || event.isComposing || !find("#welcome").hidden) return;
    const command = commandFor(event);
    if (!command) return;
    event.preventDefault();
    // A held key must not answer for what the rater has not seen.
    if (!event.repeat && !busy()) command();
  });
  const screen = find("#screen");
  screen.addEventListener("click", (event) => {
    const control = event.target.closest("button, input");
    if (!control) return;
    // After a click, Enter should save and Down should scroll, not work this control again.
    if (event.detail) read();
    // The second half of a double click would land on the next screen.
    if (event.detail > 1 && (control.form || control.dataset.action in DOING) && control.matches("button")) return event.preventDefault();
    actions[control.dataset.action]?.(control);
  });
  find("#welcome").addEventListener("submit", (event) => {
    event.preventDefault();
    join(find("#rater").value);
  });
  screen.addEventListener("input", (event) => {
    if (event.target.type === "radio") activate(questions().indexOf(event.target.closest("fieldset")) + 1);
    keepDraft();
  });
  screen.addEventListener("submit", (event) => {
    event.preventDefault();
    save();
  });
}

const first = new URLSearchParams(location.search).get("rater") ?? remembered;
history.replaceState(null, "", location.pathname);
listen();
if (first) join(first, first === remembered);
else welcome("");
