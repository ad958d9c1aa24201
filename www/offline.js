// The hosted page's service worker. It keeps one release, whole, for when there is no network.

/* global RELEASE */

/** @type {any} */
const worker = self;
const prefix = `LiteLens ${worker.registration.scope} `;
const cacheName = prefix + RELEASE.id;
const urls = RELEASE.files.map((file) => new URL(file, location.href).href);

worker.oninstall = (/** @type {any} */ event) => {
  const requests = urls.map((url) => new Request(url, { cache: url.includes(RELEASE.id) ? "default" : "no-cache" }));
  event.waitUntil(caches.open(cacheName).then((cache) => cache.addAll(requests)));
};

// This runs only once no page of the release before is open.
worker.onactivate = (/** @type {any} */ event) => {
  const isOld = (/** @type {string} */ key) => key.startsWith(prefix) && key !== cacheName;
  const cleared = caches.keys().then((keys) => Promise.all(keys.filter(isOld).map((key) => caches.delete(key))));
  event.waitUntil(cleared.then(() => worker.clients.claim()));
};

worker.onfetch = (/** @type {any} */ event) => {
  const url = event.request.url.split(/[?#]/)[0].replace(/\/$/, "/index.html");
  if (!urls.includes(url)) return;
  const kept = () => caches.match(url, { cacheName, ignoreVary: true });
  // What is under a release's id never changes. The rest is how a new release arrives.
  const isFixed = url.includes(RELEASE.id);
  event.respondWith(isFixed ? kept().then((response) => response ?? fetch(event.request)) : fetch(event.request).catch(kept));
};
