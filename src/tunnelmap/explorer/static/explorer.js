// Every view works as a plain page. This keeps the focus from one to the next, follows a sweep, and zooms.
"use strict";

const byId = (id) => document.getElementById(id);
const say = (text) => { byId("status").textContent = text; };
const GONE = "The explorer does not answer. Start it again, and this page goes on.";
const ARROWS = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
let latest = 0;
let waiting = false;
// What was asked for. The address bar spells out the choices that the page made, which a growing study may change.
let asked = location.href;
const pageOf = (address) => new URL(address).pathname.split("/").pop();

async function show(address, { remember = true, quiet = false } = {}) {
  const mine = ++latest;
  const target = new URL(address, location);
  const words = pageOf(target) === "try" ? "Training and proving… A new kind of network is compiled first." : "Working…";
  const timer = setTimeout(() => quiet || say(words), 200);
  waiting = true;
  try {
    let response, page;
    do {
      response = await fetch(target);
      page = new DOMParser().parseFromString(await response.text(), "text/html");
      if (mine !== latest) return;
      if (response.status === 503) say(page.querySelector("[role=alert]").textContent);
    } while (response.status === 503);
    const focused = document.activeElement.id;
    const isAnother = target.pathname !== location.pathname;
    byId("page").replaceWith(page.getElementById("page"));
    document.title = page.title;
    if (remember) history.pushState(null, "", target);
    asked = target.href;
    prepare();
    if (isAnother) scrollTo(0, 0);
    const next = !isAnother && byId(focused);
    if (next || !quiet) (next || document.querySelector("h1")).focus({ preventScroll: true });
    say("");
  } catch {
    say(GONE);
  } finally {
    clearTimeout(timer);
    if (mine === latest) waiting = false;
  }
}

function prepare() {
  // The diagram is one stop for the Tab key, within which the arrow keys move.
  document.querySelectorAll(".diagram a").forEach((link, index) => { link.tabIndex = index ? -1 : 0; });
  if (byId("page").dataset.address) history.replaceState(null, "", byId("page").dataset.address);
}

// The tooltip lies beside its cell, on the side that has room.
function point(event) {
  const tip = byId("readout");
  if (!tip) return;
  tip.hidden = !event.target.matches?.(".diagram a");
  if (tip.hidden) return;
  tip.textContent = event.target.ariaLabel;
  const cell = event.target.getBoundingClientRect();
  const { clientWidth, clientHeight } = document.documentElement;
  const top = cell.bottom + tip.offsetHeight + 6 < clientHeight ? cell.bottom + 6 : cell.top - tip.offsetHeight - 6;
  Object.assign(tip.style, { top: `${top}px`, left: `${Math.max(0, Math.min(cell.left, clientWidth - tip.offsetWidth))}px` });
}

document.addEventListener("mouseover", point);
document.addEventListener("focusin", point);
document.addEventListener("scroll", () => point({ target: document.querySelector(".diagram a:hover") ?? document.activeElement }), true);
addEventListener("popstate", () => show(location.href, { remember: false }));

document.addEventListener("keydown", (event) => {
  if (!(event.key in ARROWS && event.target.matches(".diagram a")) || event.altKey) return;
  event.preventDefault();
  const table = event.target.closest("tbody");
  const [down, right] = ARROWS[event.key];
  let [row, column] = event.target.id.split("-").slice(1).map(Number);
  for (let steps = table.rows.length + table.rows[0].cells.length; steps--; ) {
    const next = byId(`square-${(row += down)}-${(column += right)}`);
    if (next) {
      [event.target.tabIndex, next.tabIndex] = [-1, 0];
      return next.focus();
    }
  }
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a:not([download])");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  show(link.href);
});

document.addEventListener("submit", (event) => {
  event.preventDefault();
  const query = new URLSearchParams(new FormData(event.target));
  // A setting that has moved to a side of the diagram is no longer held fixed.
  for (const side of ["x", "y"]) query.delete(`at.${query.get(side)}`);
  if (query.get("x") === query.get("y")) query.delete("y");
  show(`${event.target.getAttribute("action")}?${query}`);
});

document.addEventListener("change", (event) => event.target.closest("form[data-live]")?.requestSubmit());

// A drag zooms to the square around what it covers, and a click to a third of the window.
document.addEventListener("pointerdown", (start) => {
  const picture = start.target.closest("#picture[data-window]");
  if (!picture || start.button) return;
  const outline = Object.assign(document.body.appendChild(document.createElement("div")), { id: "drag" });
  const dragging = new AbortController();
  const listen = (kind, handler) => document.addEventListener(kind, handler, { signal: dragging.signal });
  const stop = () => { dragging.abort(); outline.remove(); };
  listen("pointercancel", stop);
  listen("pointermove", ({ x, y }) => Object.assign(outline.style, {
    left: `${Math.min(x, start.x)}px`, width: `${Math.abs(x - start.x)}px`,
    top: `${Math.min(y, start.y)}px`, height: `${Math.abs(y - start.y)}px`,
  }));
  listen("pointerup", (end) => {
    stop();
    const box = picture.getBoundingClientRect();
    const [left, bottom, width, height] = JSON.parse(picture.dataset.frame);
    const centre = [
      (((start.x + end.x) / 2 - box.left) / box.width - left) / width,
      ((box.bottom - (start.y + end.y) / 2) / box.height - bottom) / height,
    ];
    const pixels = Math.max(Math.abs(end.x - start.x), Math.abs(end.y - start.y));
    const half = pixels < 5 ? 1 / 6 : pixels / (box.width * width) / 2;
    if (centre.some((share) => share < 0 || share > 1)) return;
    const ends = JSON.parse(picture.dataset.window).flatMap(([low, high], axis) =>
      [-half, half].map((offset) => low + (high - low) * (centre[axis] + offset)));
    const target = new URL(picture.dataset.home, location);
    target.searchParams.set("window", ends.join());
    show(target);
  });
});

document.addEventListener("pointerdown", (start) => {
  const picture = start.target.closest("#picture[data-turn]");
  if (!picture || start.button) return;
  document.addEventListener("pointerup", (end) => {
    const [elevation, azimuth] = JSON.parse(picture.dataset.turn);
    const degrees = (pixels) => Math.round((180 * pixels) / picture.width);
    const target = new URL(picture.dataset.home, location);
    target.searchParams.set("turn", [elevation + degrees(end.y - start.y), azimuth - degrees(end.x - start.x)].join());
    show(target);
  }, { once: true });
});

async function follow() {
  try {
    const response = await fetch(`./version${location.search}`);
    const version = await response.text();
    const shown = byId("page").dataset;
    if (byId("status").textContent === GONE) say("");
    // A network does not change, and a menu that is open or a field being typed in must not be replaced.
    const isInUse = document.querySelector("input:focus") || (CSS.supports("selector(:open)") && document.querySelector("select:open"));
    const hasGrown = shown.version && shown.version !== version && !isInUse && pageOf(location) !== "network";
    if (!waiting && (hasGrown || shown.run !== response.headers.get("X-Run"))) {
      await show(asked, { remember: false, quiet: true });
    }
  } catch {
    say(GONE);
  }
  setTimeout(follow, 1500);
}

prepare();
follow();
