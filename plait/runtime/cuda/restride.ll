; Copies an array to one with other strides, a byte at a time, so that neither need be aligned.
; Each element is also shifted left by %spare bits and back, which fills those bits with zeros, or
; with its sign if %signed is 1.

;              size, destination stride, source stride
%axis = type { i64,  i64,                i64 }

declare i32 @llvm.nvvm.read.ptx.sreg.tid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
declare i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()

; %axes has %rank entries, at least one, and the innermost first.
define ptx_kernel void @plait_restride(ptr %destination, ptr %source, i64 %count, i64 %width,
    i64 %spare, i64 %signed, i64 %rank, ptr byval([48 x %axis]) align 8 %axes) {
entry:
  %thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %threads = call i32 @llvm.nvvm.read.ptx.sreg.ntid.x()
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %blocks = call i32 @llvm.nvvm.read.ptx.sreg.nctaid.x()
  %before = mul i32 %block, %threads
  %first.narrow = add i32 %before, %thread
  %first = zext i32 %first.narrow to i64
  %step.narrow = mul i32 %blocks, %threads
  %step = zext i32 %step.narrow to i64
  %bits = shl i64 %width, 3
  %kept = sub i64 %bits, %spare
  %shift = sub i64 64, %kept
  %is.signed = icmp ne i64 %signed, 0
  br label %test
test:
  %element = phi i64 [ %first, %entry ], [ %element.next, %advance ]
  %more = icmp ult i64 %element, %count
  br i1 %more, label %locate, label %done
locate:
  %level = phi i64 [ 0, %test ], [ %level.next, %locate ]
  %rest = phi i64 [ %element, %test ], [ %rest.next, %locate ]
  %to.base = phi ptr [ %destination, %test ], [ %to, %locate ]
  %from.base = phi ptr [ %source, %test ], [ %from, %locate ]
  %size.at = getelementptr %axis, ptr %axes, i64 %level, i32 0
  %to.stride.at = getelementptr %axis, ptr %axes, i64 %level, i32 1
  %from.stride.at = getelementptr %axis, ptr %axes, i64 %level, i32 2
  %size = load i64, ptr %size.at
  %to.stride = load i64, ptr %to.stride.at
  %from.stride = load i64, ptr %from.stride.at
  %index = urem i64 %rest, %size
  %rest.next = udiv i64 %rest, %size
  %to.offset = mul i64 %index, %to.stride
  %from.offset = mul i64 %index, %from.stride
  %to = getelementptr i8, ptr %to.base, i64 %to.offset
  %from = getelementptr i8, ptr %from.base, i64 %from.offset
  %level.next = add i64 %level, 1
  %located = icmp eq i64 %level.next, %rank
  br i1 %located, label %read, label %locate
read:
  %unread = phi i64 [ %width, %locate ], [ %in, %read ]
  %high = phi i64 [ 0, %locate ], [ %value, %read ]
  %in = sub i64 %unread, 1
  %in.at = getelementptr i8, ptr %from, i64 %in
  %in.byte = load i8, ptr %in.at
  %low = zext i8 %in.byte to i64
  %raised = shl i64 %high, 8
  %value = or i64 %raised, %low
  %whole = icmp eq i64 %in, 0
  br i1 %whole, label %extend, label %read
extend:
  %top = shl i64 %value, %shift
  %with.sign = ashr i64 %top, %shift
  %with.zeros = lshr i64 %top, %shift
  %extended = select i1 %is.signed, i64 %with.sign, i64 %with.zeros
  br label %write
write:
  %out = phi i64 [ 0, %extend ], [ %out.next, %write ]
  %unwritten = phi i64 [ %extended, %extend ], [ %unwritten.next, %write ]
  %out.at = getelementptr i8, ptr %to, i64 %out
  %out.byte = trunc i64 %unwritten to i8
  store i8 %out.byte, ptr %out.at
  %unwritten.next = lshr i64 %unwritten, 8
  %out.next = add i64 %out, 1
  %written = icmp eq i64 %out.next, %width
  br i1 %written, label %advance, label %write
advance:
  %element.next = add i64 %element, %step
  br label %test
done:
  ret void
}
