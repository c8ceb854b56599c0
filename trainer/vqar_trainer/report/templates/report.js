for (const image of document.querySelectorAll("img[data-image]")) image.src = images[image.dataset.image];

const form = document.getElementById("filter");
if (form) {
  const PAGE = 6;
  const { words, system, kind } = form.elements;
  const lists = [...document.querySelectorAll(".examples:has(article)")].map(section => ({
    cards: [...section.querySelectorAll("article")],
    count: section.querySelector("output"),
    more: section.querySelector("button"),
    limit: PAGE,
  }));
  const textOf = card => [...card.querySelectorAll(".searched")].map(part => part.textContent).join(" ").toLowerCase();
  const show = () => {
    const wanted = words.value.toLowerCase().split(/\s+/);
    for (const { cards, count, more, limit } of lists) {
      const matching = cards.filter(card =>
        wanted.every(word => textOf(card).includes(word))
        && (!system.value || card.dataset.systems.split(" ").includes(system.value))
        && (!kind.value || card.dataset.kind === kind.value));
      const visible = new Set(matching.slice(0, limit));
      for (const card of cards) card.hidden = !visible.has(card);
      count.value = matching.length < cards.length ? `${matching.length} match.` : "";
      more.hidden = matching.length <= limit;
    }
  };
  form.addEventListener("input", () => {
    for (const list of lists) list.limit = PAGE;
    show();
  });
  form.addEventListener("submit", event => event.preventDefault());
  for (const list of lists) list.more.addEventListener("click", () => { list.limit += 4 * PAGE; show(); });
  // After Back, a browser puts the form's values back only once the page has loaded.
  addEventListener("pageshow", () => setTimeout(show));
  show();
}
