<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="ops/hang_test" tests="1" failures="0" errors="1">
    <testcase name="ops/hang_test" status="run" duration="8" time="8"><error message="exited with error code 142"></error></testcase>
      <system-out>
Generated test.log (if the file is not UTF-8, then this may be unreadable):
<![CDATA[exec ${PAGER:-/usr/bin/less} "$0" || exit 1
Executing tests from //ops:hang_test
-----------------------------------------------------------------------------
waiting for a peer
-- Test timed out at 2026-12-25 08:38:59 UTC --]]>
      </system-out>
    </testsuite>
</testsuites>
