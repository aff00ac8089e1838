; The short way from Python into compiled code, for NumPy arrays that need no staging. It accepts
; only what signature.py would, and leaves every other call, and every message, to that.
; entry.py lays out the plan, which the frame's `call` word points to.

;              function, array type, offsets of an object's type and fields, offset of items, count
%plan = type { ptr,      ptr,        i64, i64,                               i64,             i64 }
; What one array must be. Its sizes follow; a negative one is any size, which goes in that word.
;                word, dtype, item bytes, flags, rank
%wanted = type { i64,  ptr,   i64,        i64,   i64 }
; The fields of NumPy's PyArrayObject.
;               data, rank, shape, strides, base, dtype, flags
%array = type { ptr,  i32,  ptr,   ptr,     ptr,  ptr,   i32 }
;              start, end, written
%span = type { ptr,   ptr, i1 }

; Puts an array's address and dynamic sizes in the frame, and gives the next array's %wanted.
; Null if this is not the array that is wanted.
define internal ptr @bind(ptr %frame, ptr %wanted.at, ptr %array.at, ptr %span.at) {
entry:
  %wanted = load %wanted, ptr %wanted.at
  %sizes = getelementptr %wanted, ptr %wanted.at, i64 1
  %array = load %array, ptr %array.at
  %word = extractvalue %wanted %wanted, 0
  %dtype.wanted = extractvalue %wanted %wanted, 1
  %item = extractvalue %wanted %wanted, 2
  %flags.wanted = extractvalue %wanted %wanted, 3
  %rank.wanted = extractvalue %wanted %wanted, 4
  %data = extractvalue %array %array, 0
  %rank.short = extractvalue %array %array, 1
  %shape = extractvalue %array %array, 2
  %dtype = extractvalue %array %array, 5
  %flags.short = extractvalue %array %array, 6
  %rank = zext i32 %rank.short to i64
  %flags = zext i32 %flags.short to i64
  %flags.held = and i64 %flags, %flags.wanted
  %dtype.right = icmp eq ptr %dtype, %dtype.wanted
  %flags.right = icmp eq i64 %flags.held, %flags.wanted
  %rank.right = icmp eq i64 %rank, %rank.wanted
  %both = and i1 %dtype.right, %flags.right
  %right = and i1 %both, %rank.right
  br i1 %right, label %axes, label %refuse
axes:
  %axis = phi i64 [ 0, %entry ], [ %axis.next, %static ], [ %axis.next, %dynamic ]
  %bytes = phi i64 [ %item, %entry ], [ %bytes.next, %static ], [ %bytes.next, %dynamic ]
  %size.wanted.at = getelementptr i64, ptr %sizes, i64 %axis
  %more = icmp ult i64 %axis, %rank
  br i1 %more, label %measure, label %accept
measure:
  %size.at = getelementptr i64, ptr %shape, i64 %axis
  %size = load i64, ptr %size.at
  %size.wanted = load i64, ptr %size.wanted.at
  %axis.next = add i64 %axis, 1
  %bytes.next = mul i64 %bytes, %size
  %any = icmp slt i64 %size.wanted, 0
  br i1 %any, label %dynamic, label %static
static:
  %same = icmp eq i64 %size, %size.wanted
  br i1 %same, label %axes, label %refuse
dynamic:
  %size.word = sub i64 0, %size.wanted
  %size.to = getelementptr i64, ptr %frame, i64 %size.word
  store i64 %size, ptr %size.to
  br label %axes
accept:
  %data.to = getelementptr i64, ptr %frame, i64 %word
  store ptr %data, ptr %data.to
  %end = getelementptr i8, ptr %data, i64 %bytes
  %writeable = and i64 %flags.wanted, 1024
  %written = icmp ne i64 %writeable, 0
  %span.0 = insertvalue %span poison, ptr %data, 0
  %span.1 = insertvalue %span %span.0, ptr %end, 1
  %span = insertvalue %span %span.1, i1 %written, 2
  store %span %span, ptr %span.at
  ret ptr %size.wanted.at
refuse:
  ret ptr null
}

; Whether the span at this position is written, and meets another.
define internal i1 @clashes(ptr %spans, i64 %count, i64 %position) {
entry:
  %own.at = getelementptr %span, ptr %spans, i64 %position
  %own = load %span, ptr %own.at
  %own.start = extractvalue %span %own, 0
  %own.end = extractvalue %span %own, 1
  %written = extractvalue %span %own, 2
  br i1 %written, label %compare, label %done
compare:
  %i = phi i64 [ 0, %entry ], [ %i.next, %apart ]
  %other.at = getelementptr %span, ptr %spans, i64 %i
  %other = load %span, ptr %other.at
  %other.start = extractvalue %span %other, 0
  %other.end = extractvalue %span %other, 1
  %from = icmp ult ptr %own.start, %other.end
  %to = icmp ult ptr %other.start, %own.end
  %distinct = icmp ne i64 %i, %position
  %meets = and i1 %from, %to
  %clash = and i1 %meets, %distinct
  br i1 %clash, label %done, label %apart
apart:
  %i.next = add i64 %i, 1
  %more = icmp ult i64 %i.next, %count
  br i1 %more, label %compare, label %done
done:
  %result = phi i1 [ false, %entry ], [ true, %compare ], [ false, %apart ]
  ret i1 %result
}

; Calls the plan's function on a tuple of as many objects as the plan counts, unless one of them is
; not what it wants. Tells whether it did.
define i32 @plait_enter(ptr %frame, ptr %tuple) {
entry:
  %plan.word = getelementptr %frame, ptr %frame, i32 0, i32 4
  %plan.at = load ptr, ptr %plan.word
  %plan = load %plan, ptr %plan.at
  %first = getelementptr %plan, ptr %plan.at, i64 1
  %function = extractvalue %plan %plan, 0
  %type.wanted = extractvalue %plan %plan, 1
  %type.offset = extractvalue %plan %plan, 2
  %fields.offset = extractvalue %plan %plan, 3
  %items.offset = extractvalue %plan %plan, 4
  %count = extractvalue %plan %plan, 5
  %items = getelementptr i8, ptr %tuple, i64 %items.offset
  %spans = alloca %span, i64 %count
  br label %arrays
arrays:
  %i = phi i64 [ 0, %entry ], [ %i.next, %bind ]
  %wanted = phi ptr [ %first, %entry ], [ %wanted.next, %bind ]
  %more = icmp ult i64 %i, %count
  br i1 %more, label %identify, label %overlaps
identify:
  %item.at = getelementptr ptr, ptr %items, i64 %i
  %item = load ptr, ptr %item.at
  %type.at = getelementptr i8, ptr %item, i64 %type.offset
  %type = load ptr, ptr %type.at
  %is.array = icmp eq ptr %type, %type.wanted
  br i1 %is.array, label %bind, label %refuse
bind:
  %fields = getelementptr i8, ptr %item, i64 %fields.offset
  %span.at = getelementptr %span, ptr %spans, i64 %i
  %wanted.next = call ptr @bind(ptr %frame, ptr %wanted, ptr %fields, ptr %span.at)
  %i.next = add i64 %i, 1
  %bound = icmp ne ptr %wanted.next, null
  br i1 %bound, label %arrays, label %refuse
overlaps:
  %j = phi i64 [ 0, %arrays ], [ %j.next, %compare ]
  %left = icmp ult i64 %j, %count
  br i1 %left, label %compare, label %run
compare:
  %clash = call i1 @clashes(ptr %spans, i64 %count, i64 %j)
  %j.next = add i64 %j, 1
  br i1 %clash, label %refuse, label %overlaps
run:
  call void %function(ptr %frame)
  ret i32 1
refuse:
  ret i32 0
}
