for (const image of document.querySelectorAll("img[data-image]")) image.src = images[image.dataset.image];

const form = document.getElementById("filter");
if (form) {
  const PAGE = 12;
  const groups = [...document.querySelectorAll(".groups article")];
  const more = document.getElementById("more");
  let limit = PAGE;
  const show = () => {
    const { words, system, kind, count } = form.elements;
    const matching = groups.filter(group =>
      group.querySelector("tbody").textContent.toLowerCase().includes(words.value.trim().toLowerCase())
      && (!system.value || group.dataset.systems.split(" ").includes(system.value))
      && (!kind.value || group.dataset.kind === kind.value));
    const visible = new Set(matching.slice(0, limit));
    for (const group of groups) group.hidden = !visible.has(group);
    count.value = `${matching.length} groups`;
    more.hidden = matching.length <= limit;
  };
  form.addEventListener("input", () => { limit = PAGE; show(); });
  form.addEventListener("submit", event => event.preventDefault());
  more.addEventListener("click", () => { limit += 2 * PAGE; show(); });
  show();
}
