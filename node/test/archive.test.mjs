import assert from "node:assert/strict";
import { test } from "node:test";
import { pathToFileURL } from "node:url";
import { InvalidArgumentError, open, restore, restoreSync } from "hublog";
import { fill, newDirectory, newLog, range, texts } from "./fixtures.mjs";

test("history moves to the archive, and a log is restored from it", async (t) => {
  const [archive, began] = [pathToFileURL(newDirectory()).href, Date.now()];
  const log = await newLog(t, { archive, localBytes: 65_536 });
  await fill(log, 100);
  await log.compact();
  const info = await log.info();
  assert.deepEqual([info.archive, info.localBytes, info.archiveFailing], [archive, 65_536, false]);
  assert.ok(info.archivedOffset >= 100 && info.archiveBytes > 0 && log.metrics().uploadedBytes >= info.archiveBytes);
  await log.close();

  const [copy, heir, steps] = [newDirectory(), newDirectory(), []];
  const report = await restore(archive, copy, { onProgress: (step) => steps.push(step) });
  assert.ok(report.records === 100 && report.time instanceof Date && report.time.getTime() >= began);
  assert.deepEqual(steps.at(-1), { doneBytes: report.bytes, totalBytes: report.bytes });
  assert.deepEqual(restoreSync(archive, heir, { takeOver: true }), report);
  for (const [path, options, expected] of [
    [copy, {}, null],
    [heir, {}, archive],
    [heir, { archive: null }, null],
  ]) {
    const restored = await open(path, options);
    assert.deepEqual(texts(restored.readSync()), range(100).map(String));
    assert.equal(restored.infoSync().archive, expected);
    await restored.close();
  }
});

test("a bad archive is refused", async () => {
  for (const options of [{ archive: "nowhere" }, { archive: "" }, { archive: -1 }, { localBytes: 1 << 20 }]) {
    await assert.rejects(open(newDirectory(), options), InvalidArgumentError);
  }
  await assert.rejects(restore(pathToFileURL(newDirectory()).href, newDirectory()), /holds no log/);
});
