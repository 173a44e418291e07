// The browser's side of the widget. xterm.js has been loaded above, into `module.exports`.

const BACKGROUND = "#16171d";
const FAREWELL = "\r\nThe app has closed, and your decisions are saved. Press enter to open it again.\r\n";

function render({ model, el }) {
  const view = Math.random().toString(36).slice(2);
  const frame = el.appendChild(document.createElement("div"));
  frame.style.cssText = `background:${BACKGROUND};overflow:hidden;resize:vertical;contain:inline-size`;
  // Without this, JupyterLab takes escape, tab and others for itself.
  frame.dataset.lmSuppressShortcuts = "true";
  frame.addEventListener("keydown", (event) => event.stopPropagation());

  const terminal = new module.exports.Terminal({
    rows: model.get("lines"),
    scrollback: 0,
    fontSize: 13,
    fontFamily: "Menlo, Consolas, 'DejaVu Sans Mono', monospace",
    theme: { background: BACKGROUND },
  });
  let state = "new";
  const send = (kind, ...buffers) =>
    model.send({ view, kind, columns: terminal.cols, lines: terminal.rows }, undefined, buffers);
  const open = () => {
    state = "running";
    send("open");
  };

  function fit() {
    if (!frame.clientWidth) return; // It is hidden, or not yet in the page.
    if (state === "new") terminal.open(frame);
    const screen = frame.querySelector(".xterm-screen");
    if (!screen.clientWidth) return;
    frame.style.height ||= `${screen.clientHeight + 8}px`;
    const columns = Math.floor(frame.clientWidth / (screen.clientWidth / terminal.cols));
    const lines = Math.floor(frame.clientHeight / (screen.clientHeight / terminal.rows));
    terminal.resize(Math.max(columns, 40), Math.max(lines, 12));
    if (state === "new") open();
  }

  function receive(message, [bytes]) {
    if (message.view !== view) return;
    if (message.ended) state = "ended";
    terminal.write(message.ended ? FAREWELL : new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.byteLength));
  }

  terminal.onResize(() => state === "running" && send("size"));
  terminal.onData((keys) => {
    if (state === "running") send("keys", new TextEncoder().encode(keys).buffer);
    else if (keys === "\r") open();
  });
  terminal.parser.registerOscHandler(52, (request) => {
    const bytes = Uint8Array.from(atob(request.split(";")[1]), (each) => each.charCodeAt(0));
    navigator.clipboard?.writeText(new TextDecoder().decode(bytes)).catch(() => {});
    return true;
  });

  const close = () => send("close");
  const observer = new ResizeObserver(fit);
  model.on("msg:custom", receive);
  window.addEventListener("pagehide", close);
  observer.observe(frame);
  return () => {
    observer.disconnect();
    window.removeEventListener("pagehide", close);
    model.off("msg:custom", receive);
    close();
    terminal.dispose();
  };
}

export default { render };
