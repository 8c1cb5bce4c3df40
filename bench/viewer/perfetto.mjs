// node perfetto.mjs FOLDER TRACE [SQL...]: loads a trace into Perfetto's engine, as its page does.
// FOLDER has engine_bundle.js and trace_processor.wasm. Prints the seconds from before the engine
// starts to its first answer, and the number of events that it holds, and the one value of each SQL.
import { Buffer } from "node:buffer";
import { openSync, readFileSync, readSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";
import { setImmediate } from "node:timers/promises";
import { runInThisContext } from "node:vm";

const [folder, trace, ...questions] = process.argv.slice(2);
const PIECE_BYTES = 32 << 20;
// From Perfetto's trace_processor.proto.
const Method = { APPEND: 1, FINALIZE: 2, QUERY: 3 };
const Field = { MESSAGE: 1, SEQUENCE: 1, METHOD: 2, DATA: 101, QUERY: 103, SQL: 1 };

function varint(number) {
	const bytes = [];
	for (; number >= 128; number = Math.floor(number / 128)) bytes.push(128 + (number % 128));
	return Buffer.from([...bytes, number]);
}

const numberField = (field, number) => [varint(field * 8), varint(number)];

function bytesField(field, parts) {
	const length = parts.reduce((sum, part) => sum + part.length, 0);
	return [varint(field * 8 + 2), varint(length), ...parts];
}

// What the engine needs of a web worker.
Object.assign(globalThis, {
	self: { location: { href: "" } },
	importScripts() {},
	XMLHttpRequest: class {
		open(_method, name) {
			this.response = readFileSync(join(folder, name));
		}
		send() {}
	},
});

const start = process.hrtime.bigint();
runInThisContext(readFileSync(join(folder, "engine_bundle.js"), "utf8"));
let replies = "";
const port = { postMessage: (bytes) => (replies += Buffer.from(bytes).toString("latin1")) };
globalThis.self.onmessage({ data: port });
await setImmediate();

let sequence = 0;
function ask(method, parts = []) {
	const head = [...numberField(Field.SEQUENCE, sequence++), ...numberField(Field.METHOD, method)];
	port.onmessage({ data: Buffer.concat(bytesField(Field.MESSAGE, [...head, ...parts])) });
}

const query = (sql) =>
	ask(Method.QUERY, bytesField(Field.QUERY, bytesField(Field.SQL, [Buffer.from(sql)])));

const file = openSync(trace, "r");
const piece = Buffer.alloc(PIECE_BYTES);
for (let length; (length = readSync(file, piece));)
	ask(Method.APPEND, bytesField(Field.DATA, [piece.subarray(0, length)]));
ask(Method.FINALIZE);
query("select start_ts, end_ts from trace_bounds");
const seconds = Number(process.hrtime.bigint() - start) / 1e9;

function answer(sql) {
	replies = "";
	query(`select 'answer=' || hex((${sql})) || '.' n`);
	const found = /answer=([0-9A-F]*)\./.exec(replies);
	if (!found) throw new Error(`the engine answered ${JSON.stringify(replies)}`);
	return Buffer.from(found[1], "hex").toString();
}

const events = Number(
	answer("select (select count(*) from slice) + (select count(*) from counter)"),
);
process.stdout.write(JSON.stringify({ seconds, events, answers: questions.map(answer) }));
