// Starts Pagefind on the search page, with the query that the theme's search box sent.
{
  // Pagefind wants every word of a query, and the book has British spelling.
  const STOP_WORDS = /\b(an?|the|how|what|why|do|does|can|i|my|is|are|to)\s+/gi;
  const SPELLINGS = [
    [/\bcenter(s?)\b/gi, "centre$1"],
    [/\bcenter(ed|ing)\b/gi, "centr$1"],
    [/\b(col|neighb|behavi|fav)or/gi, "$1our"],
    [/\b([a-z]{3,})iz(e|ing|ation)/gi, "$1is$2"],
    [/\b(model|label)(ed|ing)\b/gi, "$1l$2"],
  ];
  // A quotation, or a name from code such as binarize=0.5, is searched for as it stands.
  const inBookWords = (query) => /["_=]|binarize/.test(query)
    ? query
    : SPELLINGS.reduce((text, rule) => text.replace(...rule), query.replace(STOP_WORDS, ""));

  if (location.protocol === "file:") {
    document.getElementById("search-from-disk").hidden = false;
  } else {
    const search = new PagefindUI({
      element: "#search",
      pageSize: 10,
      showImages: false,
      autofocus: true,
      processTerm(query) {
        history.replaceState(null, "", `?${new URLSearchParams({ q: query })}`); // For Back.
        return inBookWords(query);
      },
      processResult(result) {
        const { page, title } = result.meta;
        const url = decodeURIComponent(result.url); // Pagefind escapes the # before the section.
        return { ...result, url, meta: { title: title === page ? page : `${page} › ${title}` } };
      },
    });
    search.triggerSearch(new URLSearchParams(location.search).get("q") ?? "");
  }
}
