// Dagster's panel on a partition shows observations only beside a materialization, so one that has only ever
// failed says "No metadata entries". This puts the error of its newest observation there.
(() => {
  const QUERY = `query($key: AssetKeyInput!, $partition: String!) { assetOrError(assetKey: $key) { ... on Asset {
    assetObservations(partitions: [$partition], limit: 1) { metadataEntries { label ... on TextMetadataEntry { text } } }
  } } }`;

  async function errorOf(path, partition) {
    const body = JSON.stringify({ query: QUERY, variables: { key: { path }, partition } });
    const response = await fetch("/graphql", { method: "POST", body, headers: { "Content-Type": "application/json" } });
    const [newest] = (await response.json()).data.assetOrError.assetObservations ?? [];
    return newest?.metadataEntries.find((entry) => entry.label === "error")?.text;
  }

  setInterval(async () => {
    const partition = new URLSearchParams(location.search).get("partition");
    const path = location.pathname.match(/^\/assets\/([^/]+)\/([^/]+)$/)?.slice(1);
    if (!partition || !path) return;
    const empty = [...document.querySelectorAll("td")].find((each) => each.firstChild?.textContent === "No metadata entries");
    if (!empty || empty.dataset.shownFor === location.href) return;
    const address = (empty.dataset.shownFor = location.href);
    empty.querySelector("pre")?.remove();
    empty.firstChild.style.display = "";
    const error = await errorOf(path, partition);
    if (!error || address !== location.href) return;
    empty.firstChild.style.display = "none";
    empty.append(Object.assign(document.createElement("pre"), { textContent: error, style: "white-space: pre-wrap" }));
  }, 300);
})();
