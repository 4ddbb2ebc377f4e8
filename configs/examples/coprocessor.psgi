# A coprocessor that authenticates by API key, and grants policies. See docs/coprocessor.md.
#
#   starman --listen 127.0.0.1:8081 coprocessor.psgi
use v5.36;
use utf8;

use JSON::MaybeXS qw(JSON decode_json encode_json);
use Plack::Request;

my $CLAIMS   = 'apollo::authentication::jwt_claims';
my $POLICIES = 'apollo::authorization::required_policies';

# Stands for your database.
my %ACCOUNTS = ('demo-key' => { sub => 'zoë', scope => 'read', roles => ['billing'] });

sub authenticate ($call) {
    my $key = $call->{headers}{'x-api-key'}[0];
    return () if !defined $key;
    return (context => { entries => { $CLAIMS => $ACCOUNTS{$key} } }) if $ACCOUNTS{$key};

    # At this stage the body is a string within the reply, so it is characters rather than bytes.
    my $error = { message => 'The API key is not known.', extensions => { code => 'UNAUTHENTICATED' } };
    return (control => { break => 401 }, body => JSON->new->encode({ errors => [$error] }));
}

sub grant_policies ($call) {
    my $entries = $call->{context}{entries};
    my %has     = map { $_ => 1 } @{ $entries->{$CLAIMS}{roles} // [] };
    my %granted = map { $_ => $has{$_} ? JSON->true : JSON->false } keys %{ $entries->{$POLICIES} // {} };
    return (context => { entries => { $POLICIES => \%granted } });
}

# A reply repeats the version and the stage, and then has only what is to change.
sub ($env) {
    my $call    = decode_json(Plack::Request->new($env)->content);
    my @changes = $call->{stage} eq 'RouterRequest' ? authenticate($call) : grant_policies($call);
    my $reply   = { version => 1, stage => $call->{stage}, control => 'continue', @changes };
    return [ 200, [ 'Content-Type' => 'application/json' ], [ encode_json($reply) ] ];
};
