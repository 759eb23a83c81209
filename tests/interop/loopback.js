// Preloaded into outside servers, which would otherwise listen on every interface.
import { Server } from "node:net";

const listen = Server.prototype.listen;

Server.prototype.listen = function (port, ...rest) {
  if (!/^\d+$/.test(String(port))) return listen.call(this, port, ...rest);
  const ready = rest.find((argument) => typeof argument === "function");
  if (ready) this.once("listening", ready);
  // Naming a host to `listen` makes it bind later, and callers read `address()` at once.
  this._listen2("127.0.0.1", Number(port), 4);
  return this;
};
