// Gives the views under `root` their pictures and recordings, which a page holds once however often it shows them.
function fillView(root, media) {
  for (const each of root.querySelectorAll("[data-media]")) {
    each[each.localName === "a" ? "href" : "src"] = media[each.dataset.media];
  }
  for (const picture of root.querySelectorAll("img[data-media]")) {
    picture.tabIndex = 0;
    picture.onclick = () => enlarge(picture);
    picture.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.stopPropagation();
      event.preventDefault();
      enlarge(picture);
    };
  }
  for (const span of root.querySelectorAll("[data-start]")) {
    span.onclick = () => {
      const audio = span.closest(".view").parentNode.querySelector("audio") ?? root.querySelector("audio");
      if (audio) audio.currentTime = span.dataset.start;
    };
  }
}

// Over the whole window, until a click or Escape.
function enlarge(picture) {
  const frame = Object.assign(document.createElement("dialog"), { className: "enlarged", ariaLabel: picture.alt });
  frame.append(Object.assign(new Image(), { src: picture.src, alt: picture.alt }));
  frame.onclick = () => frame.close();
  frame.onkeydown = (event) => event.stopPropagation();
  frame.onclose = () => frame.remove();
  document.body.append(frame);
  frame.showModal();
}
