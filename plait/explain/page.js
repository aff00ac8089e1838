"use strict";

const all = (selector) => [...document.querySelectorAll(selector)];
const selection = document.getElementById("selection");

function showPanel(id) {
  for (const panel of all("section")) panel.hidden = panel.id !== id;
  for (const tab of all("nav a")) tab.ariaCurrent = String(tab.hash === `#${id}`);
  selection.hidden = id !== "loop-nest";
}

// Scrolls only up and down, and only if the element is out of sight.
function reveal(element, pane) {
  if (!element || pane.hidden) return;
  const [inner, outer] = [element.getBoundingClientRect(), pane.getBoundingClientRect()];
  if (inner.top < outer.top || inner.bottom > outer.bottom) {
    pane.scrollTop += inner.top - outer.top - Math.max(outer.height - inner.height, 0) / 2;
  }
}

function select(number, scrollNest = true) {
  const story = document.getElementById(`stage-${number}`);
  if (!story) return;
  for (const element of all(".selected")) element.classList.remove("selected");
  selection.replaceChildren(...story.cloneNode(true).children);
  for (const element of all(`[data-stages~="${number}"]`)) element.classList.add("selected");
  // Edges from one stage overlap, and the last one drawn is on top.
  for (const edge of all(".edges .selected")) edge.parentNode.append(edge);
  const [graph, nest, stages] = ["graph", "loop-nest", "stages"].map((id) =>
    document.getElementById(id),
  );
  if (stages.hidden) showPanel(nest.id);
  reveal(graph.querySelector("a.selected"), graph);
  reveal(story, stages);
  if (scrollNest) reveal(nest.querySelector(".statement.selected"), nest);
}

function follow(hash) {
  const stage = /^#stage-(\d+)$/.exec(hash);
  if (stage) select(stage[1]);
  else if (all("nav a").some((tab) => tab.hash === hash)) showPanel(hash.slice(1));
}

document.addEventListener("click", (event) => {
  const [link, line] = [event.target.closest("a"), event.target.closest(".listing div")];
  if (link) {
    event.preventDefault();
    follow(link.getAttribute("href"));
  } else if (line) {
    select(line.dataset.stages.split(" ")[0], false);
  }
});

// Typing selects the first stage whose name has the text, and Enter the next.
const find = document.getElementById("find");
function search(onward) {
  const matches = (story) => story.querySelector("a").textContent.includes(find.value);
  const found = find.value ? all("article").filter(matches) : [];
  const current = onward ? found.findIndex((story) => story.matches(".selected")) : -1;
  if (found.length) select(found[(current + 1) % found.length].dataset.stages);
}
find.addEventListener("input", () => search(false));
find.addEventListener("keydown", (event) => event.key === "Enter" && search(true));

window.addEventListener("hashchange", () => follow(location.hash));
showPanel("loop-nest");
follow(location.hash);
