"use strict";
// Draws the run page from the data that run_page.py embeds. Text enters only through `el`, as text
// nodes. Long lists are drawn a page at a time, and what is folded is drawn when it is opened.

const data = JSON.parse(document.getElementById("data").textContent);
const VERDICTS = data.verdicts;
const FIRST_BAD = VERDICTS.indexOf("not-run");

const cases = [];
for (const suite of data.suites) {
  suite.names.forEach((name, at) => cases.push({
    suite, name,
    rank: Number(suite.verdicts[at]),
    seconds: suite.milliseconds[at] / 1000,
    message: data.messages[suite.messages[at]] ?? "",
    extra: data.extras[cases.length],
  }));
}
const jobs = [...new Set(data.suites.map((suite) => suite.job))];

// Building blocks

function visible(text) {
  return String(text)
    .replace(/\x1b\[[0-9;]*[mK]|\r(?=\n)/g, "")
    .replace(/[\x00-\x08\x0b-\x1f\x7f-\x9f]/g,
      (c) => "\\x" + c.charCodeAt(0).toString(16).padStart(2, "0"));
}

/** `el("a.muted", {href}, "text", node)`; children that are null, false or empty are left out. */
function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  for (const child of children.flat()) {
    if (child instanceof Node) node.append(child);
    else if (child && typeof child === "object") Object.assign(node, child);
    else if (child || child === 0) node.append(visible(child));
  }
  return node;
}

const count = (n, one, many = `${one}s`) => `${n.toLocaleString("en")} ${n === 1 ? one : many}`;
const badge = (tone, text = tone) => el(`span.badge.${tone}`, text);
const verdictOf = (c) => VERDICTS[c.rank];

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${(seconds / 60).toFixed(1)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function groupBy(items, key) {
  const groups = new Map();
  for (const item of items) {
    const name = key(item);
    if (groups.has(name)) groups.get(name).push(item);
    else groups.set(name, [item]);
  }
  return groups;
}

function paged(items, draw, size, holder = el("div")) {
  let shown = 0;
  const more = el("button.more", { onclick: () => show(Math.max(size, 100)) });
  function show(n) {
    holder.append(...items.slice(shown, shown + n).map(draw));
    shown += n;
    more.hidden = shown >= items.length;
    more.textContent = `Show more (${(items.length - shown).toLocaleString("en")} left)`;
  }
  show(size);
  return el("div", holder, more);
}

function fold(selector, summary, content, open = false) {
  const node = el(selector, { open }, el("summary", summary));
  if (open) node.append(content());
  else node.addEventListener("toggle", () => node.append(content()), { once: true });
  return node;
}

function facts(pairs) {
  return el("dl", pairs.flatMap(([name, value]) => value ? [el("dt", name), el("dd", value)] : []));
}

function command(text) {
  const line = el("pre", text);
  const copy = el("button", "Copy", {
    onclick() {
      getSelection().selectAllChildren(line);
      navigator.clipboard?.writeText(text).then(() => { copy.textContent = "Copied"; }, () => {});
    },
  });
  return el("div.command", line, copy);
}

function section(id, title, note, ...content) {
  document.querySelector("nav").append(el("a", { href: `#${id}` }, title));
  document.querySelector("main").append(
    el("section", { id }, el("h2", title, el("small", note)), ...content));
}

const block = (text) => text && el("pre", text);
const code = (text) => text && el("code", text);
const folded = (title, text) => text && fold("details", title, () => block(text));
const logLink = (href) => href && el("a", { href }, "Open the whole log");
const caseName = (c) => el("code.grow", el("span.muted", `${c.suite.target}::`), c.name);

function jobBadges(members) {
  return [...new Set(members.map((c) => c.suite.job))].filter(Boolean).map((j) => badge("info", j));
}

// Cases

function caseFacts(c) {
  const extra = c.extra ?? {};
  return facts([
    ["Message", code(c.message)],
    ["Known issue", extra.known],
    ["Cause", code(extra.line)],
    ["Details", block(extra.details)],
    ["Stack", block(extra.stack)],
    ["Output", block(extra.output)],
    ["Other attempts", block(extra.attempts)],
    ["Note", extra.trimmed && "The page is full: the JUnit file has this case's text."],
    ["Reproduce", extra.repro && command(extra.repro)],
    ["Log", logLink(extra.log)],
    ["Read from", code(c.suite.source)],
    ["Time", duration(c.seconds)],
  ]);
}

function caseRow(c) {
  return fold("details.row", [
    badge(verdictOf(c)), caseName(c), c.extra?.flaky && badge("flaky"), ...jobBadges([c]),
    el("span.number.muted", duration(c.seconds)),
  ], () => caseFacts(c));
}

function crashCard(group, position) {
  const members = group.cases.map((at) => cases[at]);
  const { message, extra } = members[0];
  const summary = [
    el("b", group.title), el("span.grow.muted", count(members.length, "case")),
    ...jobBadges(members), el("code.muted", { title: "Fingerprint" }, group.fingerprint),
  ];
  return fold("details.card.edge.crashed", summary, () => facts([
    ["Cause", code(extra.line || message)],
    ["Kernel", code(group.kernel)],
    ["Stack", block(group.frames.join("\n"))],
    ["Advice", group.advice],
    ["Reproduce", extra.repro && command(extra.repro)],
    ["Log", folded("Excerpt", extra.output || extra.details) || logLink(extra.log)],
    ["Cases", paged(members, caseRow, 5)],
  ]), position < 5);
}

function messageCard(tone, members, open) {
  const summary = [
    el("code.grow", members[0].message || "(no message)"), ...jobBadges(members),
    el("span.number.muted", count(members.length, "case")),
  ];
  return fold(`details.card.edge.${tone}`, summary, () => el("div",
    block(members[0].extra?.details), paged(members, caseRow, 10)), open);
}

function byMessage(verdict, id, title, noun) {
  const members = cases.filter((c) => verdictOf(c) === verdict);
  const groups = [...groupBy(members, (c) => c.message).values()];
  if (!members.length) return;
  groups.sort((a, b) => b.length - a.length);
  section(id, title, `${count(members.length, "case")}, ${count(groups.length, noun)}`,
    paged(groups, (group) => messageCard(verdict, group, false), 5));
}

// Sections

function changes() {
  if (!data.changes) return;
  const draw = (name) => el("div.row", code(name));
  const cards = data.changes.groups.map(({ title, tone, names }) => fold(
    `details.card.edge.${tone}`,
    [el("b.grow", title), el("span.muted", count(names.length, "case"))],
    () => paged(names, draw, 10), tone === "bad"));
  section("changes", "Changes", `against ${data.changes.base}`,
    cards.length ? cards : el("div.card.muted", "No case changed."));
}

function crashes() {
  if (!data.crashes.length) return;
  const total = data.crashes.reduce((sum, group) => sum + group.cases.length, 0);
  section("crashes", "Crashes", `${count(total, "case")}, ${count(data.crashes.length, "cause")}`,
    paged(data.crashes, (group) => crashCard(group, data.crashes.indexOf(group)), 20));
}

function failures() {
  const groups = data.failures.map((group) => group.map((at) => cases[at]));
  if (!groups.length) return;
  section("failures", "Failures",
    `${count(groups.flat().length, "case")}, ${count(groups.length, "message")}`,
    paged(groups, (group) => messageCard("failed", group, groups.length === 1), 10));
}

function flaky() {
  const members = cases.filter((c) => c.extra?.flaky);
  if (!members.length) return;
  section("flaky", "Flaky", `${count(members.length, "case")} passed in some attempts only`,
    el("div.card", paged(members, caseRow, 10)));
}

function matrix() {
  if (jobs.length < 2) return;
  const key = (c) => `${c.suite.target}::${c.name}`;
  const bad = new Set(cases.filter((c) => c.rank >= FIRST_BAD).map(key));
  const rows = [...groupBy(cases.filter((c) => bad.has(key(c))), key).values()];
  const cell = (members) => el("td", members.map((c) => badge(verdictOf(c))));
  const draw = (members) => el("tr", el("td", caseName(members[0])),
    jobs.map((job) => cell(members.filter((c) => c.suite.job === job))));
  const table = el("table",
    el("tr", el("th"), jobs.map((job) => el("th", job || "JUnit files"))),
    el("tr", el("td"), jobs.map((job) => el("td.muted", data.jobs[job]))));
  section("matrix", "Matrix", "where each failure occurs",
    el("div.card", paged(rows, draw, 25, table)));
}

/** Launches that overlap in one slot, as remote ones do, get a lane each. */
function lanes(launches) {
  const result = [];
  for (const launch of launches.sort((a, b) => a.start - b.start)) {
    const hasEnded = (last) => last.start + last.seconds <= launch.start + 0.05;
    const free = result.find((lane) => hasEnded(lane.at(-1)));
    if (free) free.push(launch);
    else result.push([launch]);
  }
  return result;
}

function timelineCard({ job, launches }) {
  const end = launches.reduce((last, l) => Math.max(last, l.start + l.seconds), 0.001);
  function draw(launch) {
    const restart = launch.reason === "restart" ? ".restart" : "";
    const node = el(`a.launch${restart}${launch.died ? ".died" : ""}`,
      launch.seconds > end / 12 && launch.target.split(/[/:]/).pop(),
      launch.log && { href: launch.log });
    node.title = `${launch.target}, shard ${launch.shard}\n${launch.reason}, `
      + `${count(launch.cases, "case")}, ${duration(launch.seconds)}`;
    node.style.left = `${100 * launch.start / end}%`;
    node.style.width = `${100 * launch.seconds / end}%`;
    return node;
  }
  const slots = [...groupBy(launches, (launch) => launch.slot)]
    .sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  const ticks = [0, 1, 2, 3, 4].map((n) => el("span", n && duration(end * n / 4)));
  return el("div.card", job && badge("info", job),
    slots.flatMap(([slot, members]) => lanes(members).map(
      (lane) => el("div.lane", el("code", slot), el("div.track", lane.map(draw))))),
    el("div.lane", el("code"), el("div.axis", ticks)),
    el("div.legend", el("span.launch"), "process", el("span.launch.died"), "ended in a crash",
      el("span.launch.restart"), "restart"));
}

function timeline() {
  const all = data.timelines.flatMap((each) => each.launches);
  if (!all.length) return;
  const restarts = all.filter((launch) => launch.reason === "restart").length;
  section("timeline", "Timeline",
    `${count(all.length, "process", "processes")}, ${count(restarts, "restart")}`,
    data.timelines.filter((each) => each.launches.length).map(timelineCard));
}

function slowest() {
  // Sorting numbers alone is far quicker than sorting the cases.
  const floor = Float64Array.from(cases, (c) => c.seconds).sort().at(-100) ?? 0;
  const top = cases.filter((c) => c.seconds >= floor && c.seconds > 0)
    .sort((a, b) => b.seconds - a.seconds).slice(0, 100);
  if (!top.length) return;
  const meter = (c) => el("span.meter", { style: `width: ${100 * c.seconds / top[0].seconds}%` });
  const draw = (c) => el("tr", el("td", caseName(c), " ", jobBadges([c])),
    el("td", { width: "18%" }, meter(c)),
    el("td.number", duration(c.seconds)));
  section("slowest", "Slowest", "", el("div.card", paged(top, draw, 10, el("table"))));
}

function browser() {
  const select = (id, label, values) => el("select", { id, ariaLabel: label, onchange: update },
    el("option", { value: "" }, label), values.map((value) => el("option", { value }, value)));
  const targets = [...new Set(data.suites.map((suite) => suite.target))].sort();
  const search = el("input", {
    id: "search", type: "search", placeholder: "Search names and messages", oninput: update,
  });
  const verdict = select("verdict", "Any verdict", [...VERDICTS].reverse().concat("flaky"));
  const target = select("target", "Any target", targets);
  const job = select("job", "Any job", jobs.filter(Boolean));
  const list = el("div.card");
  job.hidden = jobs.length < 2;
  section("cases", "All cases", "", el("div.filters", search, verdict, target, job), list);
  const byRank = groupBy(cases, (c) => c.rank);
  const worstFirst = [...byRank.keys()].sort().reverse().flatMap((rank) => byRank.get(rank));

  function update() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const [wanted, inTarget, inJob] = [verdict.value, target.value, job.value];
    const text = (c) => c.text ??= `${c.suite.target}::${c.name} ${c.message}`.toLowerCase();
    const found = worstFirst.filter((c) =>
      (!wanted || (wanted === "flaky" ? c.extra?.flaky : verdictOf(c) === wanted))
      && (!inTarget || c.suite.target === inTarget) && (!inJob || c.suite.job === inJob)
      && words.every((word) => text(c).includes(word)));
    document.querySelector("#cases small").textContent = count(found.length, "case");
    list.replaceChildren(found.length ? paged(found, caseRow, 25) : "No case matches.");
  }
  for (const link of document.querySelectorAll(".counts a")) {
    link.onclick = () => { verdict.value = link.className; update(); };
  }
  update();
}

function about() {
  if (!data.about.length) return;
  section("about", data.about.length > 1 ? "Runs" : "Run", "", data.about.map(
    (pairs) => el("div.card", facts(pairs.map(([name, value]) => [name, code(value)])))));
}

changes();
crashes();
matrix();
failures();
byMessage("not-run", "not-run", "Not run", "reason");
flaky();
timeline();
slowest();
byMessage("skipped", "skips", "Skips", "reason");
browser();
about();
