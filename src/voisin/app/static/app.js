// The server writes every page. This script sends forms, follows a job's progress, and keeps a case up to date.
"use strict";

const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const parsed = html => new DOMParser().parseFromString(html, "text/html");
const IDLE_MILLISECONDS = 2000;

const dark = matchMedia("(prefers-color-scheme: dark)");
dark.onchange = () => document.documentElement.classList.toggle("voisin-dark", dark.matches);
dark.onchange();

function warn(text) {
  if (one("#banner").textContent !== text) one("#banner").textContent = text;
  one("#banner").hidden = false;
}

// The response, or else null, once the reader has been told why.
async function ask(address, options) {
  const response = await fetch(address, options).catch(() => null);
  if (response?.ok) return response;
  const refusal = response && one("#refusal", parsed(await response.text()));
  warn(refusal ? refusal.textContent : document.body.dataset.stopped);
  return null;
}

async function busy(element, work) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  try { await work(); } finally { element.ariaBusy = null; }
}

function send(form, submitter, file) {
  const body = new FormData(form, submitter);
  if (file?.size > document.body.dataset.limit) return warn(document.body.dataset.tooLarge);
  if (file) body.set("file", file);
  busy(form, async () => {
    const response = await ask(form.action, {method: "POST", body: file ? body : new URLSearchParams(body)});
    if (response) location.assign(response.url);
  });
}

let listed;
async function watch() {
  const waiting = one("#progress");
  const response = await ask(document.body.dataset.status + (waiting ? "&wait" : ""));
  if (waiting) waiting.hidden = !response;
  // The computer may only have been asleep.
  if (!response) return setTimeout(watch, IDLE_MILLISECONDS);
  if (one("#banner").textContent === document.body.dataset.stopped) one("#banner").hidden = true;
  const status = await response.json();
  // A job also ends when the server stops, and there is then no page to load.
  if (status.ended) return await ask(document.body.dataset.status) ? location.reload() : watch();
  if (listed !== undefined && status.list !== listed) one("#list").innerHTML = status.list;
  listed = status.list;
  if (waiting) {
    const bar = one("progress");
    if (one("#task").textContent !== status.task) one("#task").textContent = status.task;
    one("#seconds").textContent = status.seconds;
    if (status.done < status.total) bar.value = status.done / status.total;
    else bar.removeAttribute("value");
  }
  setTimeout(watch, waiting ? 0 : IDLE_MILLISECONDS);
}

// Keeps a place up to date, one request at a time. Changes made meanwhile are sent together, so the last always shows.
function follower(selector, part, query, then) {
  let running = false, shown;
  return async () => {
    if (running) return;
    running = true;
    for (let place; (place = one(selector)) && (shown?.place !== place || shown.query !== query()); ) {
      shown = {place, query: query()};
      const html = await (await ask(`${one("#case form").dataset.address}/${part}?${shown.query}`))?.text();
      if (html === undefined) break;
      then(place, html);
    }
    running = false;
  };
}

const mark = lang => lang === "fr" ? "," : ".";

// With the decimal mark of the page that will read them.
function changes(lang = document.documentElement.lang) {
  const changed = all("#case [name]").filter(field => field.value !== field.dataset.original);
  const value = field => "numeric" in field.dataset ? field.value.replace(mark(document.documentElement.lang), mark(lang)) : field.value;
  return new URLSearchParams(changed.map(field => [field.name, value(field)])).toString();
}

// The answer stays in view beside the fields, and a screen reader says it.
function announce() {
  const first = one("#explanation :is(.lead, .alert)");
  if (!first) return;
  if (one("#verdict").textContent !== first.textContent) one("#verdict").textContent = first.textContent;
  one("#verdict").className = first.className;
  first.remove();
}

const explain = follower("#explanation", "explanation", changes, (place, html) => {
  place.innerHTML = html;
  announce();
});
const drawRegions = follower("#regions", "regions", () => "k=" + one("#k").value, (place, html) => place.innerHTML = html);

async function swap(link) {
  const address = new URL(link.href);
  if (link.closest("tr") && one("#case #k")) address.searchParams.set("k", one("#k").value);
  const response = await ask(address), selector = link.dataset.swap;
  if (!response) return;
  const focused = one(selector).contains(document.activeElement);
  one(selector).replaceWith(one(selector, parsed(await response.text())));
  if (focused) all(selector + " [data-swap]").at(-1)?.focus();
  if (selector !== "#case") return;
  history.replaceState(null, "", address);
  const row = one("#case [name=row]").value;
  for (const line of all("#rows tbody tr")) line.ariaCurrent = line.cells[0].textContent === row ? "true" : null;
  announce();
  drawRegions();
}

async function download(link) {
  const response = await ask(link.href);
  if (!response) return;
  const saver = document.createElement("a");
  saver.href = URL.createObjectURL(await response.blob());
  saver.download = decodeURIComponent(response.headers.get("File-Name"));
  saver.click();
  if (link.href.endsWith("/model")) for (const caution of all(".caution")) caution.hidden = false;
}

addEventListener("DOMContentLoaded", () => {
  const list = one("#list > ul"), current = one("#list [aria-current]");
  // In a narrow window, the list is one line that scrolls.
  if (current) list.scrollLeft = current.offsetLeft - list.clientWidth / 2;
  watch();
  announce();
  drawRegions();
});

addEventListener("submit", event => {
  event.preventDefault();
  if (event.target.matches("[method=post]")) send(event.target, event.submitter);
});

addEventListener("click", async event => {
  const button = event.target.closest("button");
  if (button?.dataset.tick) for (const box of all(".columns input")) box.checked = button.dataset.tick === "all";
  if (button?.dataset.copied) {
    await navigator.clipboard.writeText(one("pre", button.closest("section")).textContent);
    button.textContent = button.dataset.copied;
  }
  const link = event.target.closest("a[href]") ?? event.target.closest("#rows tr")?.querySelector("a");
  if (!link || link.hash || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.id === "language") link.search = one("#case") ? changes(link.lang) : location.search;
  busy(link, async () => {
    if (link.dataset.swap) await swap(link);
    else if (link.dataset.row) Object.assign(one("#row"), {value: link.dataset.row}).form.requestSubmit();
    else if (link.hasAttribute("download")) await download(link);
    // If the server has stopped, this page is worth more than the browser's own error.
    else if (await ask(document.body.dataset.status)) location.assign(link.href);
  });
});

addEventListener("input", ({target}) => {
  if (!target.closest("#case")) return;
  const [text, slider] = target.closest(".pair")?.children ?? [];
  if (target === slider) text.value = slider.value.replace(".", mark(document.documentElement.lang));
  else if (slider) slider.value = text.value.replace(",", ".");
  if (target.id === "k") one("#case output").value = target.value;
  // The votes first, since the server would share its time between the two.
  explain().then(drawRegions);
});

addEventListener("change", ({target}) => {
  if (target.closest("#case")) history.replaceState(null, "", "?" + changes());
  if (target.type !== "file" || !target.files.length) return;
  send(target.form, null, target.files[0]);
  target.value = "";
});

// The arrows move between rows, so that the table is one stop for the Tab key and not fifty.
addEventListener("keydown", event => {
  const row = event.target.closest("#rows tr");
  const next = {ArrowUp: row?.previousElementSibling, ArrowDown: row?.nextElementSibling}[event.key];
  if (!next) return;
  event.preventDefault();
  one("a", next).focus();
});

// A file dropped anywhere goes to the page's own drop zone, or else is opened.
addEventListener("dragover", event => { event.preventDefault(); one(".drop")?.classList.add("over"); });
addEventListener("dragleave", () => one(".drop")?.classList.remove("over"));
addEventListener("drop", event => {
  const [file] = event.dataTransfer.files;
  if (!file) return;
  event.preventDefault();
  one(".drop")?.classList.remove("over");
  send(one(".drop")?.closest("form") ?? one("#open"), null, file);
});
