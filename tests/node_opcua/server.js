// A plant on node-opcua. Takes its settings as one JSON argument, and changes as JSON lines on standard input.
// Each line is answered on standard output, with what the result nodes hold.
const path = require("node:path");
const readline = require("node:readline");
const ua = require("node-opcua");

const { port, folder, uri, values, results, login, limit, everyChange } = JSON.parse(process.argv[2]);
const answer = (content) => console.log(`answer ${JSON.stringify(content)}`);
const certificates = (name) => new ua.OPCUACertificateManager({ rootFolder: path.join(folder, name) });

function variant(value) {
  if (Array.isArray(value)) return { dataType: "Double", arrayType: ua.VariantArrayType.Array, value };
  return { dataType: typeof value === "string" ? "String" : "Double", value };
}

async function main() {
  const server = new ua.OPCUAServer({
    host: "127.0.0.1",
    hostname: "127.0.0.1",
    port,
    registerServerMethod: ua.RegisterServerMethod.HIDDEN, // no mDNS
    serverCertificateManager: certificates("server"),
    userCertificateManager: certificates("users"),
    securityModes: [login ? ua.MessageSecurityMode.SignAndEncrypt : ua.MessageSecurityMode.None],
    securityPolicies: login
      ? [ua.SecurityPolicy.Basic256Sha256, ua.SecurityPolicy.Aes256_Sha256_RsaPss]
      : [ua.SecurityPolicy.None],
    allowAnonymous: !login,
    userManager: { isValidUser: (user, password) => user === login?.user && password === login?.password },
    onCreateMonitoredItem: async (subscription, item) => {
      const { node } = item;
      // Queue each change as it happens, as a gateway does: sampling alone never fills a queue.
      if (everyChange && node.nodeId.namespace) node.on("value_changed", (data) => item.recordValue(data.clone()));
      return ua.StatusCodes.Good;
    },
    serverCapabilities: {
      operationLimits: limit
        ? { maxNodesPerRead: limit, maxNodesPerWrite: limit, maxMonitoredItemsPerCall: limit,
            maxNodesPerTranslateBrowsePathsToNodeIds: limit }
        : {},
    },
  });
  await server.initialize();

  const space = server.engine.addressSpace;
  const plant = space.registerNamespace(uri);
  const nodes = {};
  const add = (name, initial, accessLevel) => {
    nodes[name] = plant.addVariable({
      organizedBy: space.rootFolder.objects,
      nodeId: `s=${name}`,
      browseName: name,
      dataType: initial.dataType,
      valueRank: initial.arrayType ? 1 : -1,
      minimumSamplingInterval: 0,
      accessLevel,
      userAccessLevel: accessLevel,
    });
    nodes[name].setValueFromSource(initial);
  };
  for (const [name, value] of Object.entries(values)) add(name, variant(value), "CurrentRead");
  for (const [name, dataType] of Object.entries(results)) {
    add(name, { dataType, value: 0 }, "CurrentRead | CurrentWrite");
  }
  await server.start();
  answer("ready");

  for await (const line of readline.createInterface({ input: process.stdin })) {
    for (const change of JSON.parse(line)) {
      const now = new Date();
      for (const [name, value] of Object.entries(change)) {
        nodes[name].setValueFromSource(variant(value), ua.StatusCodes.Good, now);
      }
    }
    answer(Object.fromEntries(Object.keys(results).map((name) => [name, nodes[name].readValue().value.value])));
  }
  process.exit(0);
}

main();
