// A canvas that pans and zooms over an image or a slide, fetched in tiles, with outlines and a scale bar.

const TILE_PX = 512;
const MOST_PICTURES = 300;
const BAR_LENGTHS_UM = [1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10_000];
const MOST_PX_PER_UM = 80;
const DRAG_PX = 5;
const RETRY_MS = 5000;
const pictures = new Map(); // by URL, the most recently used last

function picture(url, onLoad) {
  let entry = pictures.get(url);
  if (!entry || entry.failedAt < Date.now() - RETRY_MS) {
    entry = { image: Object.assign(new Image(), { src: url }), waiting: new Set() };
    entry.image.onload = entry.image.onerror = ({ type }) => {
      if (type === "error") entry.failedAt = Date.now();
      for (const redraw of entry.waiting) redraw();
    };
  }
  entry.waiting.add(onLoad);
  pictures.delete(url);
  pictures.set(url, entry);
  if (pictures.size > MOST_PICTURES) pictures.delete(pictures.keys().next().value);
  return entry;
}

const isLoaded = (entry) => entry?.image.complete && entry.image.naturalWidth > 0;

export function pathOf(points) {
  const path = new Path2D();
  for (let at = 0; at < points.length; at += 2) path.lineTo(points[at], points[at + 1]);
  path.closePath();
  return path;
}

export class Viewer {
  #canvas;
  #context;
  #pointers = new Map();
  #dragged = 0;
  #frame = 0;
  #scene = null;
  #view = { x: 0, y: 0, scale: 1 }; // the image's point at the centre, and CSS pixels per image pixel

  constructor(canvas, onClick = () => {}) {
    this.#canvas = canvas;
    this.#context = canvas.getContext("2d");
    new ResizeObserver(this.redraw).observe(canvas);
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.002)), event.offsetX, event.offsetY);
    });
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#dragged = this.#pointers.size ? Infinity : 0;
      this.#pointers.set(event.pointerId, event);
    };
    canvas.onpointermove = (event) => this.#drag(event);
    canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    canvas.onpointerup = (event) => {
      const wasDown = this.#pointers.delete(event.pointerId);
      if (wasDown && this.#scene && this.#dragged < DRAG_PX) onClick(this.#pointAt(event.offsetX, event.offsetY));
    };
  }

  get scale() {
    return this.#view.scale;
  }

  /**
   * `scene` has `url` and `image` (width, height, um per pixel, whether that is `estimated`), and may have `crops`
   * ({url, x, y, side}, which stand in for a missing file), `shapes` ({path, x, y, colour, width, text}) and `marker`.
   */
  show(scene) {
    this.#scene = scene;
    this.redraw();
  }

  look(x, y, scale = this.#view.scale) {
    const { width, height } = this.#scene.image;
    this.#view = { x: Math.min(Math.max(x, 0), width), y: Math.min(Math.max(y, 0), height), scale };
    this.redraw();
  }

  /** The scale at which the whole image is in view. */
  get fitting() {
    const { width, height } = this.#scene.image;
    return Math.min(this.#canvas.clientWidth / width, this.#canvas.clientHeight / height);
  }

  fit() {
    this.look(this.#scene.image.width / 2, this.#scene.image.height / 2, this.fitting);
  }

  keepInView({ x, y }) {
    const [across, down] = [this.#canvas.clientWidth, this.#canvas.clientHeight].map((px) => (0.45 * px) / this.scale);
    if (Math.abs(x - this.#view.x) > across || Math.abs(y - this.#view.y) > down) this.look(x, y);
  }

  zoom(factor, left = this.#canvas.clientWidth / 2, top = this.#canvas.clientHeight / 2) {
    if (!this.#scene) return;
    const { x, y, scale } = this.#view;
    const next = Math.min(
      Math.max(scale * factor, Math.min(scale, this.fitting)),
      MOST_PX_PER_UM * this.#scene.image.um,
    );
    const fixed = this.#pointAt(left, top);
    this.look(fixed.x + ((x - fixed.x) * scale) / next, fixed.y + ((y - fixed.y) * scale) / next, next);
  }

  redraw = () => {
    cancelAnimationFrame(this.#frame);
    this.#frame = requestAnimationFrame(() => this.#draw());
  };

  #pointAt(left, top) {
    const { x, y, scale } = this.#view;
    return {
      x: x + (left - this.#canvas.clientWidth / 2) / scale,
      y: y + (top - this.#canvas.clientHeight / 2) / scale,
    };
  }

  #drag(event) {
    const last = this.#pointers.get(event.pointerId);
    if (!last || !this.#scene) return;
    const other = [...this.#pointers.values()].find((pointer) => pointer !== last);
    const apart = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    this.#pointers.set(event.pointerId, event);
    this.#dragged += apart(event, last);
    if (other) this.zoom(apart(event, other) / Math.max(apart(last, other), 1));
    const { x, y, scale } = this.#view;
    const share = scale * this.#pointers.size;
    this.look(x - (event.clientX - last.clientX) / share, y - (event.clientY - last.clientY) / share);
  }

  #draw() {
    const [canvas, context] = [this.#canvas, this.#context];
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    if (!this.#scene || !canvas.width) return;
    const { x, y, scale } = this.#view;
    const { crops = [], shapes = [], marker } = this.#scene;
    const [from, to] = [this.#pointAt(-80, -80), this.#pointAt(canvas.clientWidth + 80, canvas.clientHeight + 80)];
    const inView = (thing) => thing.x > from.x && thing.x < to.x && thing.y > from.y && thing.y < to.y;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.save();
    context.translate(canvas.clientWidth / 2 - x * scale, canvas.clientHeight / 2 - y * scale);
    context.scale(scale, scale);
    context.imageSmoothingQuality = "high";
    const { url, image } = this.#scene;
    context.beginPath();
    context.rect(-0.5, -0.5, image.width, image.height);
    context.clip();
    if (image.slide) this.#paint(picture(`${url}/overview.jpg`, this.redraw), 0, 0, image.width, image.height);
    for (const crop of crops.filter(inView)) {
      this.#paint(picture(crop.url, this.redraw), crop.x - crop.side / 2, crop.y - crop.side / 2, crop.side, crop.side);
    }
    canvas.dataset.source = this.#drawTiles();
    for (const shape of shapes.filter(inView)) this.#drawShape(shape);
    if (marker) this.#drawMarker(marker);
    context.restore();
    this.#drawScaleBar();
    if (canvas.dataset.source === "missing") this.#write("Stored pictures only: the file cannot give this view", 8, 20);
  }

  #paint(entry, left, top, width, height) {
    if (isLoaded(entry)) this.#context.drawImage(entry.image, left - 0.5, top - 0.5, width, height);
  }

  /** Coarser tiles that are already here fill in while the fine ones load. Returns how the loading stands. */
  #drawTiles() {
    const { url, image } = this.#scene;
    const coarsest = Math.max(0, Math.ceil(Math.log2(Math.max(image.width, image.height) / TILE_PX)));
    const finest = Math.min(Math.max(0, Math.floor(-Math.log2(this.scale * devicePixelRatio))), coarsest);
    const [from, to] = [this.#pointAt(0, 0), this.#pointAt(this.#canvas.clientWidth, this.#canvas.clientHeight)];
    const wanted = [];
    for (let level = coarsest; level >= finest; level--) {
      const side = TILE_PX * 2 ** level;
      const first = (value) => Math.max(0, Math.floor(value / side)) * side;
      for (let top = first(from.y); top < Math.min(to.y, image.height); top += side) {
        for (let left = first(from.x); left < Math.min(to.x, image.width); left += side) {
          const address = `${url}/tiles/${level}/${left / side}/${top / side}.jpg`;
          const entry = level === finest ? picture(address, this.redraw) : pictures.get(address);
          const size = (start, end) => Math.min(side + 1 / this.scale, end - start); // a pixel's overlap hides seams
          this.#paint(entry, left, top, size(left, image.width), size(top, image.height));
          if (level === finest) wanted.push(entry);
        }
      }
    }
    if (wanted.some((entry) => entry.failedAt)) return "missing";
    return wanted.every(isLoaded) ? "shown" : "loading";
  }

  #drawShape({ path, x, y, colour, width, text }) {
    const context = this.#context;
    const pxPerUm = this.scale / this.#scene.image.um;
    context.strokeStyle = colour;
    context.lineWidth = width / this.scale;
    if (pxPerUm > 0.6) context.stroke(path);
    else {
      context.beginPath();
      context.arc(x, y, 4 / this.scale, 0, 2 * Math.PI);
      context.stroke();
    }
    if (!text || pxPerUm < 3) return;
    context.save();
    context.translate(x, y + 8 / this.#scene.image.um);
    context.scale(1 / this.scale, 1 / this.scale);
    this.#write(text, 0, 12, 0.5);
    context.restore();
  }

  #drawMarker({ x, y }) {
    const cross = new Path2D();
    for (const [dx, dy] of [
      [1, 0],
      [-1, 0],
      [0, 1],
      [0, -1],
    ]) {
      cross.moveTo(x + (4 * dx) / this.scale, y + (4 * dy) / this.scale);
      cross.lineTo(x + (14 * dx) / this.scale, y + (14 * dy) / this.scale);
    }
    for (const [colour, width] of [
      ["#fff", 5],
      ["#111", 2],
    ]) {
      Object.assign(this.#context, { strokeStyle: colour, lineWidth: width / this.scale });
      this.#context.stroke(cross);
    }
  }

  #write(text, left, baseline, centred = 0) {
    const context = this.#context;
    context.font = "12px system-ui, sans-serif";
    const width = context.measureText(text).width;
    context.fillStyle = "#fffe";
    context.fillRect(left - centred * width - 3, baseline - 12, width + 6, 16);
    context.fillStyle = "#111";
    context.fillText(text, left - centred * width, baseline);
  }

  #drawScaleBar() {
    const { um, estimated } = this.#scene.image;
    const pxPerUm = this.scale / um;
    const length = BAR_LENGTHS_UM.findLast((value) => value * pxPerUm <= 110) ?? 1;
    const text = `${estimated ? "about " : ""}${length < 1000 ? `${length} µm` : `${length / 1000} mm`}`;
    const bottom = this.#canvas.clientHeight - 10;
    this.#write(text, 11, bottom - 10);
    this.#context.fillStyle = "#fffe";
    this.#context.fillRect(8, bottom - 6, length * pxPerUm + 6, 9);
    this.#context.fillStyle = "#111";
    this.#context.fillRect(11, bottom - 3, length * pxPerUm, 3);
    this.#canvas.dataset.bar = text;
  }
}
