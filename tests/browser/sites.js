import { createReadStream, existsSync, statSync } from "node:fs";
import { createServer } from "node:http";
import { extname, join } from "node:path";
import { test as base } from "@playwright/test";

const TYPES = { ".html": "text/html", ".js": "text/javascript", ".wasm": "application/wasm", ".css": "text/css" };

/** `site({...})` serves pages, by path, and a folder on loopback until the test ends. Nothing may be cached. */
export const test = base.extend({
  site: async ({ page }, use) => {
    const [servers, faults] = [[], []];
    page.on("pageerror", (error) => faults.push(error.stack));
    await use(async (options) => {
      const site = { under: "/", pages: {}, headers: {}, requested: [], ...options };
      const server = createServer((request, response) => {
        const path = request.url.split("?")[0].replace(/\/$/, "/index.html").slice(site.under.length);
        const file = join(site.folder ?? "", path);
        const isFound = path in site.pages || (site.folder && request.url.startsWith(site.under) && existsSync(file) && statSync(file).isFile());
        site.requested.push(path);
        response.writeHead(isFound ? 200 : 404, { "Content-Type": TYPES[extname(path)] ?? "application/octet-stream", "Cache-Control": "no-store", ...site.headers });
        if (!isFound || path in site.pages) response.end(site.pages[path]);
        else createReadStream(file).pipe(response);
      });
      await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
      servers.push(server);
      site.stop = () => server.close().closeAllConnections();
      return Object.assign(site, { url: `http://127.0.0.1:${server.address().port}${site.under}` });
    });
    for (const server of servers) server.close().closeAllConnections();
    base.expect(faults).toEqual([]);
  },
});
