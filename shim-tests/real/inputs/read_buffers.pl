# Holds 3,000 connections, each with a read buffer of 256 KiB that received a short request.
use strict;
use warnings;

pipe(my $reader, my $writer) or die;
my @connections;
for my $number (1 .. 3000) {
    syswrite($writer, "GET /$number\n" x 10);
    my %connection = (buffer => '', headers => [map { "header $_ of $number" x 3 } 1 .. 30]);
    sysread($reader, $connection{buffer}, 256 * 1024) or die;
    push @connections, \%connection;
}
for my $name ('status', 'maps') {
    open(my $file, '<', "/proc/self/$name") or die;
    print <$file>;
}
