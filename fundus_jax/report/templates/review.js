const PAGE = 120; // photographs; only these are in the document
const find = (selector, within = document) => within.querySelector(selector);
const [search, filter, sheet, dialog] = ["input", "select", "main", "dialog"].map((name) => find(name));
const { columns, rows, storage } = JSON.parse(find("#data").textContent);
const photos = rows.map((row) => Object.fromEntries(columns.map((name, place) => [name, row[place]])));

// A correction is {x, y, eye, ungradable}, for a file. It starts as the one that `prepare` applied.
const keyOf = (photo) => JSON.stringify([photo.dataset, photo.image, photo.digest]);
const applied = new Map();
for (const photo of photos.filter((photo) => photo.corrected)) {
  const correction = applied.get(keyOf(photo)) ?? {};
  if (photo.corrected.includes("disc") && (photo.disc_source === "manifest" || correction.x === undefined))
    Object.assign(correction, { x: photo.disc_x, y: photo.disc_y });
  if (photo.corrected.includes("side")) correction.eye = photo.eye;
  if (photo.corrected.includes("ungradable")) correction.ungradable = true;
  applied.set(keyOf(photo), correction);
}
const stored = () => JSON.parse(localStorage.getItem(`review ${storage}`) ?? "{}");
let edits = stored();
const correctionOf = (photo) => edits[keyOf(photo)] ?? applied.get(keyOf(photo)) ?? {};
const isCorrected = (photo) => {
  const { x, eye, ungradable } = correctionOf(photo);
  return x != null || !!eye || !!ungradable;
};
const corrected = () => [...new Map(photos.filter(isCorrected).map((photo) => [keyOf(photo), photo])).values()];

function correct(photo, change) {
  edits = stored(); // another tab may have added some
  edits[keyOf(photo)] = change ? { ...correctionOf(photo), ...change } : {};
  localStorage.setItem(`review ${storage}`, JSON.stringify(edits));
  repaint();
}

function save() {
  // As in every table that fundus_jax writes, text that would start a formula gets an apostrophe.
  const quoted = (text) => `"${text.replace(/^(?=[=+@\t\r]|-(?![\d.]*$))/, "'").replaceAll('"', '""')}"`;
  edits = stored();
  const lines = corrected().map((photo) => {
    const { x, y, eye, ungradable } = correctionOf(photo);
    return [quoted(photo.image), quoted(photo.dataset), x, y, eye, ungradable ? "yes" : ""].join(",");
  });
  const text = ["\ufeffimage,dataset,disc_x,disc_y,eye,ungradable", ...lines, ""].join("\n");
  const href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: "corrections.csv" }).click();
}

function card(photo, isLarge = false) {
  const figure = find("template").content.firstElementChild.cloneNode(true);
  const [picture, image] = [find(".picture", figure), find("img", figure)];
  figure.photo = photo;
  figure.style.setProperty("--ratio", photo.thumbnail ? photo.width / photo.height : 1);
  picture.style.aspectRatio = "var(--ratio)";
  picture.hidden = find("figcaption div", figure).hidden = !photo.thumbnail;
  if (photo.thumbnail) image.src = (isLarge && photo.original) || photo.thumbnail;
  image.addEventListener("error", () => (image.src = photo.thumbnail), { once: true });
  if (photo.close_up) {
    const closeUp = { src: photo.close_up, alt: "The disc and the cup", loading: "lazy" };
    find("figcaption", figure).prepend(Object.assign(document.createElement("img"), closeUp));
  }
  if (isLarge) find("button", figure).textContent = "Close";
  return paint(figure);
}

function paint(figure) {
  const { photo } = figure;
  const { x, y, eye, ungradable } = correctionOf(photo);
  const source = (name, certainty) =>
    ({ locator: `certainty ${certainty?.toFixed(2)}`, manifest: "as given", mask: "from its mask", dicom: "from DICOM" })[name];
  const facts = [
    `row ${photo.line}${photo.dataset && ` of ${photo.dataset}`}`,
    photo.image,
    photo.disc_source && `disc: ${source(photo.disc_source, photo.disc_certainty)}`,
    photo.eye_source && `side: ${source(photo.eye_source, photo.eye_certainty)}`,
    photo.quality != null && `quality ${photo.quality.toFixed(2)}`,
    photo.vcdr_measured != null && `model-labelled VCDR ${photo.vcdr_measured.toFixed(2)}`,
  ];
  const remarks = [
    photo.reason && `Excluded: ${photo.reason}.`,
    photo.note && `Note: ${photo.note}.`,
    x != null && `Disc corrected to ${x}, ${y}.`,
    eye && `Side corrected to ${eye}.`,
    ungradable && "Marked ungradable.",
  ];
  find("strong", figure).textContent = photo.patient === photo.image ? "" : `Patient ${photo.patient},`;
  find("span", figure).textContent = facts.filter(Boolean).join(", ");
  find("em", figure).textContent = remarks.filter(Boolean).join(" ");
  find("b", figure).textContent = (eye ?? photo.eye ?? "").slice(0, 1).toUpperCase();
  figure.classList.toggle("ungradable", !!ungradable);
  const mark = find(".mark", figure);
  const [across, down] = [((x ?? photo.disc_x ?? -1) - photo.left) / photo.width, (y ?? photo.disc_y) / photo.height];
  mark.hidden = !(across >= 0 && across <= 1) || (x == null && !dialog.contains(figure));
  mark.classList.toggle("found", x == null);
  Object.assign(mark.style, { left: `${100 * across}%`, top: `${100 * down}%` });
  return figure;
}

function repaint() {
  document.querySelectorAll("figure").forEach(paint);
  find("#save").textContent = `Save corrections (${corrected().length})`;
}

let pages = [[]], page = 0;

function select() {
  const wanted = search.value.trim().toLowerCase();
  const rank = (photo) => {
    const patient = photo.patient.toLowerCase();
    if (patient === wanted) return 0;
    if (`${photo.line}` === wanted.replace(/^row\s*/, "")) return 1;
    return patient.includes(wanted) || photo.image.toLowerCase().includes(wanted) ? 2 : 3;
  };
  const passes = (photo) =>
    !filter.value || (filter.value === "corrected" ? isCorrected(photo) : filter.value === `excluded: ${photo.kind}`);
  const patients = new Map(), ranked = [[], [], [], []];
  for (const photo of photos.filter(passes)) ranked[wanted ? rank(photo) : 0].push(photo);
  for (const photo of ranked.slice(0, 3).flat()) {
    const key = JSON.stringify([photo.dataset, photo.patient]);
    (patients.get(key) ?? patients.set(key, []).get(key)).push(photo);
  }
  let count = 0;
  pages = [[]];
  for (const own of patients.values()) {
    if (count >= PAGE) [count] = [0, pages.push([])];
    pages.at(-1).push(own);
    count += own.length;
  }
  turnTo(0);
}

function turnTo(number) {
  page = Math.max(0, Math.min(number, pages.length - 1));
  sheet.replaceChildren(
    ...pages[page].map((own) => {
      const section = document.createElement("section");
      section.append(...own.map((photo) => card(photo)));
      return section;
    }),
  );
  find("#place").textContent = `Page ${page + 1} of ${pages.length}, ${pages.flat(2).length} rows`;
  repaint();
}

function choose(figure) {
  if (dialog.open && figure) {
    dialog.chosen = figure;
    dialog.replaceChildren(card(figure.photo, true));
    repaint();
  }
  (dialog.open ? dialog.firstChild : figure)?.focus();
}

function step(figure, across, down) {
  const figures = [...sheet.querySelectorAll("figure")];
  const from = dialog.open ? dialog.chosen : figure;
  if (!from) return choose(figures[0]);
  if (down && !dialog.open) {
    const distance = (one) => Math.hypot(one.offsetLeft - from.offsetLeft, 9 * (one.offsetTop - from.offsetTop));
    const beyond = figures.filter((one) => down * (one.offsetTop - from.offsetTop) > 0);
    return choose(beyond.sort((one, other) => distance(one) - distance(other))[0]);
  }
  const way = across || down, next = figures[figures.indexOf(from) + way];
  if (next || !pages[page + way]) return choose(next);
  turnTo(page + way);
  choose([...sheet.querySelectorAll("figure")].at(way > 0 ? 0 : -1));
}

function place(photo, x, y) {
  const within = (value, size) => Math.max(0, Math.min(Math.round(value), size - 1));
  correct(photo, { x: photo.left + within(x - photo.left, photo.width), y: within(y, photo.height) });
}

// Returns whether the key means anything.
function act(key, figure, isShifted = false) {
  const photo = figure?.photo, correction = photo && correctionOf(photo);
  const arrow = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[key];
  if (arrow && !isShifted) step(figure, ...arrow);
  else if (key === "/") search.focus();
  else if ((key === "n" || key === "p") && !dialog.open) {
    turnTo(page + (key === "n" ? 1 : -1));
    choose(find("figure", sheet));
  } else if (!photo?.thumbnail) return false;
  else if (arrow) {
    const stride = Math.ceil(photo.width / 100);
    const x = correction.x ?? photo.disc_x ?? photo.left + photo.width / 2;
    place(photo, x + stride * arrow[0], (correction.y ?? photo.disc_y ?? photo.height / 2) + stride * arrow[1]);
  } else if (key === "s") correct(photo, { eye: (correction.eye ?? photo.eye) === "right" ? "left" : "right" });
  else if (key === "u") correct(photo, { ungradable: !correction.ungradable });
  else if (key === "z") correct(photo, null);
  else if (key !== "Enter") return false;
  else if (dialog.open) dialog.close();
  else {
    dialog.showModal();
    choose(figure);
  }
  return true;
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (target === search && key === "Enter") return choose(find("figure", sheet));
  if (event.ctrlKey || event.metaKey || event.altKey || target.matches("input, select")) return;
  if (key === "Enter" && target.matches("button")) return;
  const figure = dialog.open ? dialog.firstChild : target.closest("figure");
  if (act(key.length > 1 ? key : key.toLowerCase(), figure, event.shiftKey)) event.preventDefault();
});
addEventListener("click", ({ target, clientX, clientY }) => {
  const figure = target.closest("figure");
  figure?.focus({ preventScroll: true });
  if (figure && target.matches("button")) act(target.value, figure);
  if (!target.matches(".picture img")) return;
  const { photo } = figure, box = target.getBoundingClientRect();
  place(photo, photo.left + (photo.width * (clientX - box.left)) / box.width, (photo.height * (clientY - box.top)) / box.height);
});
dialog.addEventListener("close", () => {
  dialog.replaceChildren();
  dialog.chosen.focus();
});
search.addEventListener("input", select);
filter.addEventListener("change", select);
find("#previous").addEventListener("click", () => act("p"));
find("#next").addEventListener("click", () => act("n"));
find("#save").addEventListener("click", save);
select();
