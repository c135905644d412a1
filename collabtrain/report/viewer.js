// Everything from players reaches the page through textContent, never as markup.
const { strings, groups } = JSON.parse(document.getElementById("data").textContent);
const get = (id) => document.getElementById(id);
const currentGroup = () => groups[get("group").value];
const currentEpisode = () => currentGroup().episodes[get("episode").value];
const filters = {
  all: () => true,
  failed: (episode) => episode.failed,
  unread: (episode) => episode.turns.some((turn) => strings[turn[4]] === "unread"),
  invalid: (episode) => episode.turns.some((turn) => strings[turn[4]]),
};

function element(tag, className, text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function swatch([meaning, colour]) {
  const cell = Object.assign(element("span", ""), { title: meaning });
  cell.style.backgroundColor = colour;
  return cell;
}

function panel([title, picture]) {
  const rows = strings[picture].split("\n").map((row) => [...row]);
  const grid = element("div", "grid");
  grid.style.gridTemplateColumns = `repeat(${rows[0].length}, auto)`;
  grid.append(...rows.flat().map((symbol) => swatch(currentGroup().palette[symbol] || [symbol, "white"])));
  const figure = element("figure", "");
  figure.append(element("figcaption", "", strings[title]), grid);
  return figure;
}

function outcome(episode) {
  return `${episode.score === null ? "not scored" : episode.score.toFixed(2)}, ${episode.ending}`;
}

function showStep(wanted) {
  const episode = currentEpisode();
  if (!episode) return;
  const step = Math.max(0, Math.min(wanted, episode.turns.length));
  const turn = episode.turns[step];
  const [panels, told] = episode.frames[Math.min(turn ? turn[1] : Infinity, episode.frames.length - 1)];
  get("step").value = step;
  get("place").textContent = turn ? `message ${step + 1} of ${episode.turns.length}` : `the end: ${outcome(episode)}`;
  get("panels").replaceChildren(...panels.map(panel));
  const findings = episode.findings.filter(([decision]) => turn && decision === turn[1]);
  get("findings").replaceChildren(...findings.map(([, text]) => element("li", "", strings[text])));
  get("told").replaceChildren(
    ...told.flatMap((text, seat) => [
      element("h3", "", `Seat ${seat} is told${seat === episode.swapped ? " (from another task)" : ""}`),
      element("pre", "", strings[text]),
    ]),
  );
  if ("result" in episode) {
    const [title, texts] = turn ? [`${strings[turn[5]]} is told`, turn[6]] : ["The program's result", [episode.result]];
    get("told").replaceChildren(element("h3", "", title), ...texts.map((text) => element("pre", "", strings[text])));
  }
  const items = [...get("dialogue").children];
  items.forEach((item, index) => {
    item.classList.toggle("now", index === step);
    item.classList.toggle("later", index > step);
  });
  get("dialogue").scrollTop = turn ? items[step].offsetTop - 120 : get("dialogue").scrollHeight;
}

function message([seat, , text, thinking, fault, agent], index) {
  const item = element("li", seat % 2 ? "odd" : "");
  const speaker = strings[agent] ?? (seat < currentGroup().seats ? `seat ${seat}` : "grader");
  item.append(element("div", "quiet", strings[fault] ? `${speaker}, ${strings[fault].replace("_", " ")}` : speaker));
  if (strings[thinking]) item.append(element("div", "thinking", `Private thinking: ${strings[thinking]}`));
  item.append(element("div", "text", strings[text]));
  item.onclick = () => showStep(index);
  return item;
}

function showEpisode() {
  const episode = currentEpisode();
  get("dialogue").replaceChildren(...(episode ? episode.turns.map(message) : []));
  for (const id of ["panels", "findings", "told", "place"]) get(id).replaceChildren();
  get("step").max = episode ? episode.turns.length : 0;
  showStep(0);
}

function showGroup() {
  const group = currentGroup();
  const options = group.episodes.flatMap((episode, index) =>
    filters[get("filter").value](episode) ? [new Option(`${index + 1}: ${outcome(episode)}`, index)] : [],
  );
  get("episode").replaceChildren(...options);
  const cut = group.total > group.episodes.length ? ` (the first of ${group.total}; all are in episodes.jsonl)` : "";
  get("about").textContent = `${options.length} of ${group.episodes.length} episodes${cut}. Players: ${group.players.join(" and ")}.`;
  get("legend").replaceChildren(...Object.values(group.palette).flatMap((entry) => [swatch(entry), entry[0]]));
  showEpisode();
}

get("group").append(...groups.map((group, index) => new Option(group.name, index)));
get("group").value = Math.max(0, groups.findIndex((group) => /(^|: |final\/)team$/.test(group.name)));
get("group").onchange = get("filter").onchange = showGroup;
get("episode").onchange = showEpisode;
get("step").oninput = () => showStep(Number(get("step").value));
get("back").onclick = () => showStep(Number(get("step").value) - 1);
get("next").onclick = () => showStep(Number(get("step").value) + 1);
showGroup();
