SECTIONS { .text.used : { *(.text.unlikely.*) } } INSERT AFTER .text;
