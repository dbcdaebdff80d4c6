// Sends Node's fetch through the sandbox's proxy, in the versions that do not know NODE_USE_ENV_PROXY.
// Every Node process loads this file, so it does nothing until the first fetch.
"use strict";

const DISPATCHER = Symbol.for("undici.globalDispatcher.1");
const LOCAL = /^(localhost|.+\.localhost|127\.[\d.]+|0\.0\.0\.0|::1)$/;
const proxy = process.env.HTTPS_PROXY;
const nodeFetch = globalThis.fetch;

function connect({ hostname, port, protocol, servername }, done) {
  const net = require("node:net");
  const host = hostname.replace(/^\[|\]$/g, "");
  const isSecure = protocol === "https:";
  const number = Number(port) || (isSecure ? 443 : 80);

  let isDone = false;
  const finish = (error, socket) => {
    if (!isDone) done(error, socket);
    isDone = true;
  };
  const opened = (socket) => {
    socket.setNoDelay(true);
    if (!isSecure) return finish(null, socket);
    const name = servername || (net.isIP(host) ? undefined : host);
    const secure = require("node:tls").connect({ socket, host, servername: name, ALPNProtocols: ["http/1.1"] });
    secure.on("error", finish).once("secureConnect", () => finish(null, secure));
  };

  if (LOCAL.test(host)) {
    const socket = net.connect({ host, port: number, autoSelectFamily: true });
    return socket.on("error", finish).once("connect", () => opened(socket));
  }
  const path = `${net.isIPv6(host) ? `[${host}]` : host}:${number}`;
  const request = require("node:http").request(proxy, { method: "CONNECT", path, agent: false });
  request.on("error", finish).once("connect", (response, socket) => {
    if (response.statusCode === 200) return opened(socket);
    socket.destroy();
    finish(new Error(`The proxy answered ${response.statusCode} for ${path}`));
  });
  request.end();
}

let isSetUp = false;

function setUp() {
  isSetUp = true;
  new Headers(); // loads Node's HTTP client, which makes the dispatcher
  const dispatcher = globalThis[DISPATCHER];
  // Any other kind is a proxy or a mock already.
  if (dispatcher?.constructor.name === "Agent") globalThis[DISPATCHER] = new dispatcher.constructor({ connect });
}

if (proxy && nodeFetch) {
  globalThis.fetch = function fetch(...parameters) {
    if (!isSetUp) setUp();
    return nodeFetch(...parameters);
  };
}
