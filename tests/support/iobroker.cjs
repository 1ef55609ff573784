// Usage: node iobroker.cjs PORT
// Prints what ioBroker's adapter knows of the daemon on that loopback port, once it knows it all.
const FahConnection = require("iobroker.foldingathome/build/FahConnection").default;

function fail(text) {
  console.error(text);
  process.exit(1);
}

const log = { debug() {}, info() {}, warn: fail, error: fail };
const connection = new FahConnection(log, "127.0.0.1", Number(process.argv[2]));
connection.on("data", (_, data) => {
  if (data.alive && data.options.user && data.slots.length && data.queue.length) {
    process.stdout.write(JSON.stringify(data), () => process.exit(0));
  }
});
connection.connect();
