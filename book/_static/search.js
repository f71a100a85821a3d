// Searches the sections that tools/section_search.py lists, in place of Sphinx's whole pages.
{
  const MAX_RESULTS = 40;
  const EXCERPT_LETTERS = 160; // A shorter sentence is followed by the next.
  // What a match is worth, beside the logarithm of the number of sentences that hold every word.
  const TITLE_IS_QUERY = 6, IN_TITLE = 3, AS_PHRASE = 2;
  const FORMULA = /(\\\(.*?\\\))/, WORD = /([\p{L}\p{N}]+)/gu;

  const stemmer = new Stemmer(); // Sphinx's, by which "cells" finds "cell".
  const stem = (word) => stemmer.stemWord(word.toLowerCase().normalize("NFD").replace(/\p{M}/gu, ""));
  const stemsOf = (text) => (text.match(WORD) ?? []).map(stem);
  // A long word also finds those that it starts: "multiscale" finds MultiscaleBoostRegressor.
  const matches = (found, wanted) => found === wanted || (wanted.length > 3 && found.startsWith(wanted));
  const make = (tag, properties, ...children) => {
    const element = Object.assign(document.createElement(tag), properties);
    element.append(...children);
    return element;
  };

  function rate(section, wanted) {
    const held = (stems) => wanted.filter((word) => stems.some((one) => matches(one, word))).length;
    const hasPhrase = (stems) => ` ${stems.join(" ")} `.includes(` ${wanted.join(" ")} `);
    const title = stemsOf(section.title), sentences = section.sentences.map(stemsOf);
    if (held([...title, ...sentences.flat()]) < wanted.length) return null;
    const fits = sentences.map((stems) => held(stems) + hasPhrase(stems));
    const score = Math.log1p(fits.filter((fit) => fit >= wanted.length).length)
      + AS_PHRASE * sentences.some(hasPhrase)
      + IN_TITLE * held(title) / wanted.length
      + TITLE_IS_QUERY * (title.join(" ") === wanted.join(" "));
    return { section, score, best: fits.indexOf(Math.max(...fits)) };
  }

  function excerpt(sentences, at, wanted) {
    const text = sentences.slice(at, at + (sentences[at].length < EXCERPT_LETTERS ? 2 : 1)).join(" ");
    const marked = (word) => wanted.some((one) => matches(stem(word), one)) ? make("mark", {}, word) : word;
    const parts = text.split(FORMULA).flatMap((part) => FORMULA.test(part) ? part : part.split(WORD).map(marked));
    const paragraph = make("p", { className: "context" }, ...parts);
    paragraph.normalize();
    return paragraph;
  }

  Search.performSearch = (query) => {
    const wanted = stemsOf(query);
    const found = wanted.length ? SECTIONS.map((section) => rate(section, wanted)).filter(Boolean) : [];
    const items = found.sort((a, b) => b.score - a.score).slice(0, MAX_RESULTS).map(({ section, best }) => {
      const title = section.title === section.page ? section.page : `${section.page} › ${section.title}`;
      return make("li", {}, make("a", { href: section.url }, title), excerpt(section.sentences, best, wanted));
    });
    const summary = found.length
      ? `Sections that match: ${found.length}${found.length > items.length ? `. Here are the best ${items.length}.` : "."}`
      : "No section has all of those words. Try fewer.";
    const results = document.getElementById("search-results");
    results.replaceChildren(make("p", { className: "search-summary" }, summary), make("ul", { className: "search" }, ...items));
    MathJax.startup.promise.then(() => MathJax.typesetPromise([results]));
  };
}
