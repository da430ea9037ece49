<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="ops/conv_test_shard_2/4" tests="1" failures="0" errors="1">
    <testcase name="ops/conv_test_shard_2/4" status="run" duration="1" time="1"><error message="exited with error code 1"></error></testcase>
      <system-out>
Generated test.log (if the file is not UTF-8, then this may be unreadable):
<![CDATA[exec ${PAGER:-/usr/bin/less} "$0" || exit 1
Executing tests from //ops:conv_test
-----------------------------------------------------------------------------
F
======================================================================
FAIL: test_filter (__main__.ConvTest.test_filter)
----------------------------------------------------------------------
Traceback (most recent call last):
  File "<string>", line 5, in test_filter
AssertionError: 0.1013 != 0.1 within 4 places (0.0012999999999999956 difference)

----------------------------------------------------------------------
Ran 1 test in 0.012s

FAILED (failures=1)]]>
      </system-out>
    </testsuite>
</testsuites>
