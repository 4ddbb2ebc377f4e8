# Answers after $ENV{SECONDS_EACH}, and notes in the file $ENV{LEDGER} which request ran from when to when.
use strict;
use warnings;
use autodie;
use Plack::Request;
use Time::HiRes qw(sleep time);

sub {
    my ($env) = @_;
    my $start = time;
    my ($id)  = Plack::Request->new($env)->content =~ /"(id\d+)"/x;
    sleep $ENV{SECONDS_EACH};
    open my $ledger, '>>', $ENV{LEDGER};
    printf {$ledger} "%s %f %f\n", $id, $start, time;
    close $ledger;
    return [ 200, [ 'Content-Type' => 'application/json' ], [qq({"data":{"echo":"$id","store":"$id"}})] ];
};
